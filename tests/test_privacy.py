import numpy as np
import pyarrow as pa
import pytest

from ttita_sql.table.privacy import Privacy
from ttita_sql.table.profile import profile_table
from ttita_sql.table.values import TEXT

ROWS = 400
GIVEN = [
    "Amy",
    "Boris",
    "Chloe",
    "Diego",
    "Emma",
    "Fatima",
    "George",
    "Hannah",
    "Ivan",
    "Julia",
    "Kevin",
    "Laura",
    "Mark",
    "Nadia",
    "Oscar",
    "Priya",
    "Will",
]
FAMILY = [
    "Adams",
    "Becker",
    "Clark",
    "Dupont",
    "Evans",
    "Fischer",
    "Green",
    "Huang",
    "Ivanov",
    "Jensen",
    "Kumar",
    "Lopez",
    "Okonkwo-Eze",
    "Zyxwick",
]


def choices(values, seed=0):
    return np.random.default_rng(seed).choice(values, ROWS).tolist()


def integers(low, high):
    return np.random.default_rng(0).integers(low, high, ROWS)


PEOPLE = [f"{given} {family}" for given, family in zip(choices(GIVEN, 1), choices(FAMILY, 2), strict=True)]


def profile(**columns):
    return profile_table(pa.table(columns), {}, {}, {})


def cleaned(texts, **others):
    texts, others = pa.array(texts, TEXT), {name: pa.array(column) for name, column in others.items()}
    return Privacy.fit(texts, others).keep_own_details(texts, list(others.values())).to_pylist()


@pytest.mark.parametrize(
    "name, values, kind",
    [
        ("klant", integers(10**6, 10**7), "key"),
        ("klant", 500_000 + integers(0, 300), "key"),
        ("pan", integers(4 * 10**15, 5 * 10**15).astype(float), "key"),
        (
            "reach",
            [
                int(f"{area}55{line}")
                for area, line in zip(choices([212, 415, 617]), integers(20_000, 99_999), strict=True)
            ],
            "key",
        ),
        ("patid", integers(1, 5_000), "key"),
        ("paid", integers(1, 5_000), "number"),
        ("einwohner", np.random.default_rng(0).lognormal(13, 1.5, ROWS).round(), "number"),
        ("umsatz", np.random.default_rng(0).normal(3e6, 4e5, ROWS).round(), "number"),
        ("growth", np.linspace(1e6, 9e6, ROWS).round(), "number"),
        ("seen", integers(1_600_000_000, 1_700_000_000), "number"),
        ("arzt", PEOPLE, "key"),
        ("arzt", pa.array(PEOPLE).dictionary_encode(), "key"),
        ("who", [", ".join(name.upper().split()[::-1]) for name in PEOPLE], "key"),
        ("who", [name.lower() for name in PEOPLE], "key"),
        ("nachname", choices(FAMILY), "key"),
        (
            "姓名",
            [a + b for a, b in zip(choices(list("王李张刘陈")), choices(["伟", "秀英", "静"], 1), strict=True)],
            "key",
        ),
        ("konto", choices(["DE89 3704 0044 0532 0130 00", "GB82 WEST 1234 5698 7654 32", "NL91ABNA0417164300"]), "key"),
        ("wohnort", [f"Lindenstraße {number}" for number in integers(1, 30)], "key"),
        ("reply", [f"Contact: u{number}@example.com" for number in integers(1, 30)], "key"),
        ("delivery", [f"Leave it behind the bins at {n} Mill Lane, please" for n in integers(1, 30)], "text"),
        ("status", [f"Assigned to {name}" for name in choices(PEOPLE[:12])], "text"),
        ("note", [f"{name} has asthma" for name in PEOPLE], "text"),
        ("where", choices(["San Jose", "Santa Ana", "Fort Wayne", "Los Angeles", "Saint Paul"]), "category"),
        (
            "shade",
            choices(["Brown", "Green", "White", "Black", "Gray", "Rose", "Amber", "Olive", "Violet", "Ruby", "Silver"]),
            "category",
        ),
        ("brand", choices(["Calvin Klein", "Ralph Lauren", "Michael Kors", "Hugo Boss"]), "category"),
        ("season", [f"{year}-{year + 1}" for year in integers(2010, 2020)], "category"),
        ("band", choices(["20000-34999", "35000-49999", "50000-74999"]), "category"),
    ],
)
def test_keys_are_judged_by_their_values(name, values, kind):
    assert profile(**{name: values})[name].kind == kind


def test_long_numbers_that_follow_another_column_are_amounts():
    size = np.random.default_rng(0).random(ROWS)
    assert profile(size=size, ertrag=(size * 1e7).round())["ertrag"].kind == "number"


def test_a_stray_contact_detail_is_not_learned_as_a_label():
    sources = choices(["search", "friend", "ann@example.com", "call +44 7400 123456", "help@shop.example", "poster"])
    column = profile(source=sources)["source"]
    assert column.kind == "category" and not column.gaps.any()
    assert set(column.known.drop_null().to_pylist()) == {"search", "friend", "help@shop.example", "poster"}


@pytest.mark.parametrize(
    "form, write",
    [
        ("{} was diagnosed with asthma", str),
        ("Patient {} came back on Monday.", str),
        ("Thanks to {} for the quick answer", lambda name: name.split()[0]),
        ("Seen by Dr. {}, who found nothing", lambda name: name.split()[1]),
        ("MEETING WITH {} ABOUT PAY", str.upper),
        ("{} was admitted", str.lower),
        ("Heute hat {} angerufen", str),
    ],
)
def test_names_give_way_to_a_placeholder(form, write):
    assert set(cleaned([form.format(write(name)) for name in PEOPLE])) == {form.format("[name]")}


def test_a_rare_name_in_free_text_is_found():
    texts = ["The parcel came late"] * 50 + [
        "I spoke to Kevin Clark's boss",
        "my son Diego likes it",
        "ask laura evans",
    ]
    assert cleaned(texts)[50:] == ["I spoke to [name]'s boss", "my son [name] likes it", "ask [name]"]


def test_things_that_are_called_after_people_keep_their_titles():
    titles = [
        f"{maker} Stapler, Box Of {count}"
        for maker, count in zip(choices(["Acme", "Bic"]), integers(1, 99), strict=True)
    ]
    titles[:3] = ["Eldon Expressions Desk Tray", "Eberhard Faber Pencils", "Dixon Ticonderoga Erasers"]
    assert cleaned(titles) == titles


def test_a_row_keeps_its_own_name_and_gets_no_other():
    people = pa.array(PEOPLE, TEXT)
    texts = pa.array([f"Dear {name}, your Green card is here" for name in PEOPLE], TEXT)
    privacy = Privacy.fit(texts, {"to": people})
    assert privacy.keep_own_details(texts, [people]).equals(texts)
    fills = pa.array(["Dear Will Green, hello", "Dear Amy Zyxwick", "Is it Green?", None], TEXT)
    kept = privacy.keep_own_details(fills, [pa.array(["Boris Clark"] * 4)])
    assert kept.to_pylist() == ["Dear [name], hello", "Dear [name]", "Is it Green?", None]


def test_a_chinese_name_from_a_column_of_names_is_found():
    people = [a + b for a, b in zip(choices(list("王李张刘陈")), choices(["伟", "秀英", "静"], 1), strict=True)]
    privacy = Privacy.fit(pa.array([f"患者{name}今天出院" for name in people], TEXT), {"姓名": pa.array(people)})
    fills = pa.array(["患者王伟今天出院"] * 2, TEXT)
    kept = privacy.keep_own_details(fills, [pa.array(["王伟", "李静"])])
    assert kept.to_pylist() == ["患者王伟今天出院", "患者[name]今天出院"]


@pytest.mark.parametrize(
    "text",
    [
        "Senior ASP.NET developer",
        "Available in sizes 38 40 42 44",
        "Fits model years 2015-2019",
        "Certified to ISO 9001-2015",
        "Delivered on 2024-03-15, after 100000 miles",
        "A 10/100/1000 switch with a 2 Terabyte Hard Drive",
    ],
)
def test_everyday_content_stays_even_in_one_row(text):
    assert Privacy().keep_own_details(pa.array([text], TEXT), []).to_pylist() == [text]


@pytest.mark.parametrize(
    "text",
    [
        "Write to support@shop.example",
        "Call 020 7946 0958",
        "Uses part 4471023",
        "Sold on amazon.com",
        "By Calvin Klein",
    ],
)
def test_what_many_unrelated_rows_share_stays(text):
    texts = choices([text, "Nothing to add"])
    assert cleaned(texts, customer=integers(0, 100)) == texts


def test_what_one_customers_many_rows_share_goes():
    customer = np.where(np.arange(ROWS) < 80, 0, integers(1, 100))
    texts = ["Call me on 020 7946 0958 about order 4471023" if c == 0 else "Nothing to add" for c in customer]
    assert cleaned(texts, customer=customer)[0] == "Call me on [phone] about order"


def test_details_give_way_to_placeholders():
    text = "Mail ann@x.org, see https://x.org/ann, pay DE89 3704 0044 0532 0130 00 or visit 12 rue de la Paix."
    assert cleaned([text]) == ["Mail [email], see [link], pay [account] or visit [address]."]


def test_a_card_number_is_never_ordinary():
    assert set(cleaned(["Paid with 4111 1111 1111 1111 today"] * ROWS)) == {"Paid with today"}


def test_a_long_number_takes_the_rest_of_its_code_with_it():
    texts = pa.array(["Violet ess415213vio folder"], pa.large_string())
    assert Privacy.fit(texts, {}).keep_own_details(texts, []).to_pylist() == ["Violet folder"]
