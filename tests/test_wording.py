"""Garbling, and the review of candidate texts. None of this needs a network."""

import numpy as np
import pyarrow as pa
import pytest

from ttita_sql.predictors.transformer.text.lookalikes import voted_overlaps
from ttita_sql.predictors.wording import Wording, WordModel
from ttita_sql.predictors.wording.templates import FIRST_SLOT, template
from ttita_sql.table.garbling import Usage, garbled, open_brackets, spelled_words
from ttita_sql.table.values import TEXT

RANDOM = np.random.default_rng(0)
AREAS, RATINGS = ["old town", "river side", "new town", "hill side"], ["1 out of 5", "5 out of 5"]
ROWS = {
    "name": RANDOM.choice(["Alma", "Birch", "Corso", "Dune", "Ember"], 400),
    "area": RANDOM.choice(AREAS, 400),
    "rating": RANDOM.choice(RATINGS, 400),
    "dogs": RANDOM.choice(["yes", "no"], 400),
    "code": np.array([f"KX-{700 + i}b" for i in range(400)]),
}
KNOWN = [
    f"{name} ({code}) is a {kind} in the {area}, rated {rating}. Pets are {'welcome' if dogs == 'yes' else 'banned'}."
    for name, area, rating, dogs, code, kind in zip(*ROWS.values(), RANDOM.choice(["cafe", "pub"], 400), strict=True)
]
ROW = {"name": "Fjord", "area": "old town", "rating": "1 out of 5", "dogs": "no", "code": "ZQ-9x"}
GOOD = "Fjord (ZQ-9x) is a pub in the old town, rated 1 out of 5. Pets are banned."


def strings(values):
    return pa.array(list(values), TEXT)


@pytest.fixture(scope="module")
def wording():
    return Wording.fit(strings(KNOWN), {name: strings(values) for name, values in ROWS.items()})


def review(wording, *texts):
    return wording.review(texts, np.zeros(len(texts), int), {name: strings([cell]) for name, cell in ROW.items()})


@pytest.mark.parametrize(
    "right, wrong",
    [
        ("pub", "pubbb"),  # an invented word
        ("Fjord", "Alma"),  # another row's name
        ("ZQ-9x", "KX-701b"),  # another row's code
        ("old town", "new town"),  # another label
        ("1 out", "5 out"),  # another label, made of words that the row holds
        ("banned", "welcome"),  # another label, in other words
        ("9x)", "9x"),
        ("in the", "in the the"),
        ("is a pub", "is a the pub"),
        (" banned.", "."),
        ("banned.", "banned,"),
    ],
)
def test_a_garbled_or_untrue_candidate_has_a_fault(wording, right, wrong):
    faults = review(wording, GOOD, GOOD.replace(right, wrong)).faults
    assert faults[0] == 0 < faults[1]


def test_a_candidate_that_leaves_out_a_fact_scores_lower(wording):
    scores = review(wording, GOOD, GOOD.removesuffix(" Pets are banned.")).score(np.array([0.5, 0.5]))
    assert scores[0] > scores[1]


def test_known_pairs_in_a_new_order_and_a_name_said_twice_are_odd():
    texts = [f"{name} has a range of 20 and 4 out of 5." for name in ROWS["name"]]
    wording = Wording.fit(strings(texts), {"name": strings(ROWS["name"])})
    usual = "Alma has a range of 20 and 4 out of 5."
    candidates = [usual, "Alma has a range of 5.", f"{usual} {usual}"]
    oddities = wording.review(candidates, np.zeros(3, int), {"name": strings(["Alma"])}).oddities
    assert oddities[0] == 0 < oddities[1:].min()


def test_a_label_is_not_blamed_for_what_its_usual_companions_leave_out():
    """No known pub has a landmark, so no known pub's text says 'near'."""
    kinds, landmarks = ["pub", "cafe", "cafe"] * 100, [None, None, "Mill"] * 100
    texts = [
        f"A {kind}{f' near the {landmark}' if landmark else ''}."
        for kind, landmark in zip(kinds, landmarks, strict=True)
    ]
    readers = Wording.fit(strings(texts), {"kind": strings(kinds), "landmark": strings(landmarks)}).readers
    cells = {"kind": strings(["pub", "pub"]), "landmark": strings(["Mill", None])}
    assert readers.recover(["A pub near the Mill."] * 2, np.arange(2), cells).contradictions.tolist() == [0, 1]


def test_a_word_that_joins_others_is_free_but_a_label_is_not():
    texts = ["Rated 1 out of 5, riverside"] * 50 + ["Full of life, riverside"] * 5 + ["Quiet"] * 45
    cells = {"rating": strings(["1 out of 5"] * 50 + [None] * 50), "area": strings(["Riverside"] * 50 + [None] * 50)}
    assert Wording.fit(strings(texts), cells).words_to_support("of out riverside") == {"out", "riverside"}


def test_the_word_model_expects_the_words_that_go_with_a_row():
    model = WordModel.fit(pa.array(["very very hot day", "icy day"] * 30), {"month": pa.array([7, 1] * 30)})
    expected = model.expect({"month": pa.array([7, 1])}, 2)
    july, january = expected.by_use()
    assert min(july["very", 1], july["day", 0], january["icy", 0]) > 0.9 and july["icy", 0] < 0.1
    assert expected.overlaps(["icy day", "icy day"], np.arange(2)) == pytest.approx([1 / 3, 1], abs=0.03)


def test_a_borrowed_text_loses_only_the_codes_that_its_row_does_not_support(wording):
    assert wording.without_codes("Pub KX-701b or ZQ-9x, a fine-ish one", {"zq", "9x"}) == "Pub or ZQ-9x, a fine-ish one"


@pytest.mark.parametrize(
    "text, still_open",
    [('a (b [c]) "d"', ""), ('12" disk', ""), ("《春", "《"), ('("a', '("'), ("a)", None), ("(a]", None)],
)
def test_brackets_and_quotes_pair_up(text, still_open):
    assert open_brackets(text, '(["《') == still_open


def test_what_a_columns_texts_often_do_is_no_fault():
    habits = Usage.fit(strings(["1) very very good, thanks -", "2) fine", "3) very very poor"] * 5))
    assert habits.faults("4) very very fine -") == 0
    assert Usage.fit(strings(["very good", "fine (really)"] * 5)).faults("4) very very fine -") == 3


def test_a_symbol_stutters_only_across_a_space():
    usage = Usage.fit(strings(["time = noon", "grade A"] * 5))
    assert [usage.faults(text) for text in ("grade A++", "time = = noon")] == [0, 1]


def test_words_are_whole_in_any_script():
    assert spelled_words("हिन्दी में 3.5 Öl, 白日") == ["हिन्दी", "में", "3.5", "öl", "白", "日"]


def test_garbling_is_measured_without_knowing_the_language():
    things = ["стол", "стул", "шкаф"]
    known = strings(f"Продам {a} и {b} для дома" for a in things for b in things for _ in range(20) if a != b)
    fills = [
        "Продам шкаф и стол для дома",
        "Продам столол",
        "Продам стол и",
        "Продам и и стул для дома",
        "Продам (стол",
    ]
    assert garbled(strings(fills), known, [known]).tolist() == [False, True, True, True, True]


def test_a_template_has_a_slot_for_each_whole_quote_of_a_cell():
    brand, model = chr(FIRST_SLOT), chr(FIRST_SLOT + 1)
    assert (
        template("Acme KX-70 cable, acme's kx 700", ["ACME", "kx70", None])
        == f"{brand} {model} cable, {brand}'s kx 700"
    )


def test_the_text_that_agrees_with_the_vote_has_the_most_overlap():
    ballot = [("oak desk", 0.5), ("oak chair", 0.5)]
    assert voted_overlaps(["oak", "oak desk", "pine"], ballot) == pytest.approx([2 / 3, 0.75, 0], abs=1e-4)
