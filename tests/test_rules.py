"""Finding and applying rules, on Arrow tables and with no database."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from rule_helpers import LETTERS, derived, make_table, orders, recovered, rules_of, texts, with_gaps

from ttita_sql.rules import Evidence, Rules, rule_set
from ttita_sql.table.table import Table
from ttita_sql.table.values import as_numbers

ROWS = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class TestLookups:
    @pytest.mark.parametrize(
        "attributes",
        [
            [f"town {i % 17}" for i in range(60)],
            [i * 37 % 50 + 0.25 for i in range(60)],
            [Decimal(i * 37 % 50) / 100 for i in range(60)],
            [date(2020, 1, 1) + timedelta(i * i % 97) for i in range(60)],
            [i * i % 7 < 2 for i in range(60)],
            [2**62 + i * i % 53 for i in range(60)],
        ],
        ids=["label", "float", "decimal", "date", "flag", "big integer"],
    )
    def test_a_key_gives_an_attribute_of_any_type(self, rng, attributes):
        keys = rng.integers(0, 60, ROWS)
        table = make_table(shop=[f"s{key}" for key in keys], attribute=pa.array(attributes).take(keys))
        assert recovered(table, "attribute") == 1

    def test_big_integers_that_differ_by_one_are_different_keys(self, rng):
        keys = rng.integers(0, 60, ROWS)
        table = make_table(account_id=2**60 + keys, email=[f"u{key}@example.com" for key in keys])
        assert recovered(table, "email") == 1

    def test_two_columns_are_a_key_only_where_one_is_not_enough(self, rng):
        origin, dest = rng.integers(0, 5, (2, ROWS))
        distance = rng.integers(100, 3000, (5, 5))[origin, dest]
        table = make_table(origin=LETTERS[origin], dest=LETTERS[dest], distance=distance, zone=LETTERS[dest // 2])
        assert set(rules_of(table, ["distance", "zone"]).source_lookups()) >= {("distance", "origin", "dest")}
        assert rules_of(table, ["zone"]).source_lookups() == [("zone", "dest")]

    def test_a_key_with_two_values_is_left_to_the_model(self, rng):
        code = rng.integers(0, 40, 2000)
        city = np.where((code == 0) & (rng.random(2000) < 0.5), "other", np.char.add("c", (code // 2).astype(str)))
        rules = rules_of(make_table(code=np.char.add("z", code.astype(str)), city=city), ["city"])
        assert derived(rules, "city", code=["z0", "z1", "new"], city=pa.nulls(3, pa.large_string())) == [
            None,
            "c0",
            None,
        ]

    def test_dirt_lowers_the_confidence(self, rng):
        keys = rng.integers(0, 50, 3000)
        price = np.where(rng.random(3000) < 0.02, rng.integers(1, 999, 3000), keys * 7 % 50 * 13)
        gappy, gap = with_gaps(make_table(product=np.char.add("p", keys.astype(str)), price=price), "price")
        fills = rules_of(gappy, ["price"]).derive(gappy, {"price": gap})["price"]
        assert fills.values.filter(gap).to_pylist() == (keys * 7 % 50 * 13)[gap].tolist()
        assert 0.94 < fills.confidence[gap].mean() < 0.99

    def test_the_sources_own_rows_come_before_what_is_stored(self):
        table = orders()
        rules = rules_of(table, ["price"])
        new = table.take(np.arange(4)).hiding({"price": np.ones(4, bool), "total": np.ones(4, bool)})
        evidence = Evidence(pa.array([1.5, 2.5, None, 3.5]), np.array([1, 1, 0, 9]), np.array([1, 2, 0, 10]))
        fills = rules.derive(new, {"price": np.ones(4, bool)}, {("price", "product_id"): evidence})["price"]
        assert fills.values.to_pylist() == [1.5, None, table["price"][2].as_py(), 3.5]
        assert fills.confidence[3] == pytest.approx(0.9 * fills.confidence[0])

    def test_a_stored_value_is_never_cut_to_fit_another_type(self):
        rules = rules_of(make_table(size=list("abcd") * 30, litres=[0.25, 1.0, 2.0, 0.5] * 30), ["litres"])
        assert derived(rules, "litres", size=["a", "b"], litres=pa.nulls(2, pa.int64())) == [None, 1]

    def test_an_unseen_key_is_told_from_a_missing_one(self):
        rules = rules_of(orders(), ["price"])
        new = make_table(product_id=["P-1", "P-new", None], price=pa.nulls(3, pa.float64()))
        assert rules.has_unseen_key(new, "price", np.arange(3)).tolist() == [False, True, False]

    def test_a_known_attribute_rules_out_keys(self, rng):
        city = rng.integers(0, 6, ROWS)
        rules = rules_of(make_table(city=LETTERS[city], state=LETTERS[city // 3]), ["city"])
        new = make_table(city=pa.nulls(3, pa.large_string()), state=["b", None, "unheard of"])
        allowed = rules.allowed(new, "city", np.arange(3), pa.array(list("acde")))
        assert allowed.tolist() == [[False, False, True, True], [True] * 4, [True] * 4]

    def test_relearned_lookups_have_not_seen_the_hidden_cells(self):
        table = orders()
        is_first = np.array(table["product_id"]) == "P-1"
        hidden = table.hiding({"price": is_first, "total": is_first})
        rules = rules_of(table, ["price"])
        assert rules.derive(hidden, {"price": is_first})["price"].values.null_count == (~is_first).sum()
        assert rules.relearned(hidden).derive(hidden, {"price": is_first})["price"].values.null_count == len(table)

    def test_stored_lookups_are_bounded_and_keep_the_commonest_keys(self, rng, monkeypatch):
        monkeypatch.setattr(rule_set, "MOST_LOOKUP_BYTES", 2_000)
        keys = np.r_[rng.integers(1, 1000, 4000), np.zeros(100, int)]
        rules = rules_of(make_table(item_id=keys, weight=rng.random(1000)[keys]), ["weight"])
        assert 0 < sum(lookup.stored_bytes for lookup in rules.lookups) <= 2_000
        assert derived(rules, "weight", item_id=[0], weight=pa.nulls(1, pa.float64())) != [None]

    def test_a_key_that_one_sort_of_row_never_has_is_no_stepping_stone(self, rng):
        region, age = rng.integers(0, 8, 3000), rng.choice([15, 20, 30, 40], 3000)
        group = pa.array(np.char.add(LETTERS[region], age.astype(str)), mask=age > 20)
        table = make_table(region=LETTERS[region], is_teen=age == 15, youth_group=group, age=age)
        rules = rules_of(table)
        row = {"region": ["a"], "is_teen": [False], "youth_group": pa.nulls(1, pa.large_string())}
        assert ("age", "youth_group") in rules.source_lookups()
        assert derived(rules, "age", age=pa.nulls(1, pa.int64()), **row) == [None]


class TestPrivacy:
    @pytest.fixture
    def people(self, rng):
        person = rng.integers(0, 80, 900)
        return {
            "customer_id": 5000 + person,
            "email": [f"u{i}@example.com" for i in person],
            "customer_name": [f"{LETTERS[i % 9].upper()}nna {LETTERS[i // 9].upper()}erg" for i in person],
            "zip": (10_000 + 997 * person).astype(str),
            "born": pa.array((person * 89).astype(np.int32)).view(pa.date32()),
            "note": [f"Leave it at {10 + i} Baker Street and ring the bell twice" for i in person],
        }

    @pytest.mark.parametrize("target", ["email", "note"])
    def test_a_new_customer_gets_nothing_of_a_namesake_or_neighbour(self, people, target):
        table = make_table(**people)
        rules = rules_of(table, kinds={"note": "text"})
        rows = table.take(np.array([0, 0])).hiding({"email": np.ones(2, bool), "note": np.ones(2, bool)})
        rows = rows.replacing({"customer_id": pa.array([people["customer_id"][0], 1])})
        assert rules.derive(rows, {target: np.ones(2, bool)})[target].values.to_pylist() == [people[target][0], None]

    def test_a_postal_code_or_birthday_identifies_nobody(self, people):
        table = make_table(**{name: people[name] for name in ("email", "zip", "born")})
        assert not rules_of(table).derives("email")

    def test_a_serial_number_under_any_name_does(self, people):
        assert recovered(make_table(cust=people["customer_id"] - 5000, email=people["email"]), "email") == 1

    def test_a_private_text_does_not_follow_from_a_number_that_may_be_an_estimate(self, people):
        table = make_table(cust=people["customer_id"] - 5000, email=people["email"], note=people["note"])
        rules, unknown = rules_of(table, kinds={"note": "text"}), pa.nulls(1, pa.large_string())
        assert derived(rules, "note", email=people["email"][:1], note=unknown) == people["note"][:1]
        assert derived(rules, "note", cust=[3], email=unknown, note=unknown) == [None]

    def test_a_key_that_two_people_share_gives_neither(self, people):
        table = make_table(customer_id=[*people["customer_id"], 5000], email=[*people["email"], "other@example.com"])
        rules = rules_of(table)
        fills = derived(rules, "email", customer_id=[5000, 5001], email=pa.nulls(2, pa.large_string()))
        assert fills == [None, "u1@example.com"]


def formula_cases():
    rng = np.random.default_rng(1)
    a, b, c = rng.integers(1, 200, (3, ROWS))
    price, share = rng.lognormal(3, 1, ROWS).round(2) + 0.5, rng.choice([0, 0.05, 0.1, 0.25], ROWS)
    count, height, weight = (
        rng.integers(1, 12, ROWS),
        rng.normal(1.7, 0.1, ROWS).round(2),
        rng.normal(75, 12, ROWS).round(1),
    )
    toll, day = np.where(rng.random(ROWS) < 0.06, c, 0), rng.integers(18_000, 20_000, ROWS).astype(np.int32)
    level, items = rng.integers(0, 4, ROWS), rng.integers(1, 6, (12, ROWS))

    def cents(amounts):
        return np.floor(amounts * 100 + 0.5 + 1e-7) / 100

    def dates(days):
        return pa.array(days.astype(np.int32)).view(pa.date32())

    return {
        "y = a + b + c": {"a": a, "b": b, "c": c, "y": a + b + c},
        "y = a + b + toll": {"a": a, "b": b, "toll": toll, "y": a + b + toll},
        "y = 100 * a + b": {"a": a, "b": b % 60, "y": 100 * a + b % 60},
        "y = 1.8 * x + 32": {"x": weight, "y": (1.8 * weight + 32).round(2)},
        "y = 1.609344 * x": {"x": price * 100, "y": cents(160.9344 * price)},
        "y = x / 60": {"x": a * 7, "y": a * 7 / 60},
        "y = count * price": {"count": count, "price": price, "y": cents(count * price)},
        "y = 1.19 * count * price": {"count": count, "price": price, "y": cents(1.19 * count * price)},
        "y = count * price * (1 - share)": {
            "count": count, "price": price, "share": share, "y": cents(count * price * (1 - share))
        },
        "y = fee + count * price": {"count": count, "price": price, "fee": c / 10, "y": cents(count * price + c / 10)},
        "y = weight / pow(height, 2)": {"weight": weight, "height": height, "y": (weight / height**2).round(1)},
        "y = 100 * a / b": {"a": a, "b": b, "y": 100 * a / b},
        "y = ln(price)": {"price": price, "y": np.log(price).round(4)},
        "epoch(y) = epoch(sent) + 2592000": {"sent": dates(day), "y": dates(day + 30)},
        "epoch(y) = epoch(sent) + 86400 * count": {"sent": dates(day), "count": count, "y": dates(day + count)},
        "y = 1 - a - b - c": {name: (level == i).astype(int) for i, name in enumerate("abcy")},
        "y = " + " + ".join(f"q{i}" for i in range(12)): {**{f"q{i}": items[i] for i in range(12)}, "y": items.sum(0)},
    }  # fmt: skip


class TestFormulas:
    @pytest.mark.parametrize(("text", "columns"), formula_cases().items(), ids=list(formula_cases()))
    def test_a_formula_is_found_among_other_columns_and_gives_exact_values(self, rng, text, columns):
        table = make_table(noise=rng.normal(size=ROWS), other=rng.integers(0, 99, ROWS), **columns)
        gappy = table.hiding({name: rng.random(ROWS) < 0.05 for name in table.columns})
        rules = rules_of(gappy)
        assert texts(rules, "formula") == [text]
        fills = rules.derive(table.hiding({"y": np.ones(ROWS, bool)}), {"y": np.ones(ROWS, bool)})["y"]
        assert np.allclose(as_numbers(fills.values), as_numbers(table["y"]), rtol=1e-15, atol=0)
        assert set(fills.method.to_pylist()) == {"formula"}

    @pytest.mark.parametrize("name", ["quantity", "price", "total"])
    def test_it_is_solved_for_any_cell(self, name):
        table = Table({each: orders()[each] for each in ("quantity", "price", "total")})
        assert recovered(table, name) == 1

    def test_a_term_that_few_rows_have_is_not_taken_for_dirt(self, rng):
        loan, interest = rng.integers(100, 9000, (2, 20_000))
        fee = np.where(np.arange(20_000) % 2_000 == 0, rng.integers(5, 40, 20_000), 0)
        rules = rules_of(make_table(loan=loan, interest=interest, fee=fee, paid=loan + interest + fee))
        assert texts(rules, "formula") == ["paid = loan + interest + fee"]

    def test_a_zero_that_stands_for_unmeasured_does_not_spread(self, rng):
        width, depth = rng.uniform(4, 9, (2, 8000)).round(1)
        area = (width * depth).round(2)
        area[:10] = width[:3] = 0  # three of these rows keep the formula
        rules = rules_of(make_table(width=width, depth=depth, area=area))
        unknown = pa.nulls(2, pa.float64())
        assert derived(rules, "width", width=unknown, depth=[5.0, 5.0], area=[30.0, 0.0]) == [6.0, None]
        two_gaps = make_table(width=unknown, depth=unknown, area=[30.0, 0.0])
        assert rules.bounds(two_gaps, "width", np.array([1]))[1] > 9

    def test_dirt_is_passed_over_and_gives_no_absurd_fill(self, rng):
        quantity, price = rng.integers(1, 10, 2000), rng.lognormal(3, 1, 2000).round(2) + 1
        total = (quantity * price * np.where(rng.random(2000) < 0.03, 100, 1)).round(2)
        rules = rules_of(make_table(quantity=quantity, price=price, total=total))
        (formula,) = [rule for rule in rules.listing() if rule["kind"] == "formula"]
        assert formula["rule"] == "total = quantity * price" and 0.95 < formula["holds"] < 0.99
        rows = {"quantity": pa.nulls(2, pa.int64()), "price": [2.5, 2.5], "total": [7.5, 750.0]}
        assert derived(rules, "quantity", **rows) == [3, None]
        assert rules.bounds(make_table(**rows), "quantity", np.array([1]))[0] < 2

    def test_what_the_other_cells_leave_open_is_not_filled(self, rng):
        count, price = rng.integers(0, 10, ROWS), rng.lognormal(3, 1, ROWS).round(2)
        signed = rng.normal(0, 5, ROWS).round(1)
        rules = rules_of(make_table(count=count, price=price, total=(count * price).round(2), x=signed, y=signed**2))
        gaps = pa.nulls(2, pa.float64())
        assert sorted(texts(rules, "formula")) == ["total = count * price", "y = pow(x, 2)"]
        assert derived(rules, "price", count=[0, 2], price=gaps, total=[0.0, 5.0]) == [None, 2.5]
        assert derived(rules, "count", count=gaps, price=[2.0, 2.0], total=[5.0, 6.0]) == [None, 3]
        assert derived(rules, "x", x=gaps, y=[4.0, 9.0]) == [None, None]

    def test_a_result_keeps_the_decimals_of_new_inputs_and_is_not_clipped(self, rng):
        a, b = rng.integers(1, 60, (2, ROWS)).astype(float)
        rules = rules_of(make_table(a=a, b=b, y=a + b))
        assert derived(rules, "y", a=[0.1, 1e9], b=[0.2, 1.0], y=pa.nulls(2, pa.float64())) == [0.3, 1e9 + 1]
        assert derived(rules, "y", a=[100.0, 100.0], b=[27.0, 28.0], y=pa.nulls(2, pa.int8())) == [127, None]

    @pytest.mark.parametrize(
        ("start", "step", "arrow_type"),
        [
            (2**62, 1, pa.int64()),
            (Decimal("12345678901234567890.01"), Decimal("0.01"), pa.decimal128(38, 2)),
            (Decimal("26.97"), Decimal("0.01"), pa.decimal128(38, 18)),
            (Decimal("26.97"), Decimal("0.01"), pa.decimal128(9, 2)),
        ],
    )
    def test_every_digit_is_exact(self, rng, start, step, arrow_type):
        first, added = (rng.integers(0, 10**8, ROWS).tolist() for _ in range(2))
        columns = {
            "opening": [start + step * each for each in first],
            "change": [step * each for each in added],
            "closing": [start + step * (a + b) for a, b in zip(first, added, strict=True)],
        }
        table = make_table(**{name: pa.array(values, arrow_type) for name, values in columns.items()})
        assert [recovered(table, name, kinds=dict.fromkeys(columns, "number")) for name in columns] == [1, 1, 1]

    @pytest.mark.parametrize("unit", ["s", "us", "ns"])
    def test_timestamps_keep_their_last_tick(self, rng, unit):
        per_second = {"s": 1, "us": 10**6, "ns": 10**9}[unit]
        start, minutes = rng.integers(1.6e9 * per_second, 1.7e9 * per_second, ROWS), rng.integers(1, 500, ROWS)
        stamps = {"start": start, "stop": start + 60 * per_second * minutes}
        table = make_table(
            minutes=minutes, **{name: pa.array(v, pa.timestamp(unit, "UTC")) for name, v in stamps.items()}
        )
        assert [recovered(table, name) for name in table.columns] == [1, 1, 1]

    def test_rules_feed_each_other_whatever_the_batch(self, rng):
        table = orders()
        gappy = table.hiding({name: rng.random(len(table)) < 0.3 for name in ("price", "quantity", "total")})
        rules, wanted = rules_of(gappy), ~gappy.is_known("total")
        whole = rules.derive(gappy, {"total": wanted})["total"].values
        solvable = wanted & gappy.is_known("quantity")
        assert whole.filter(solvable) == table["total"].filter(solvable) and whole.null_count == (~solvable).sum()
        for row in np.flatnonzero(wanted)[:30]:
            assert rules.derive(gappy.take([row]), {"total": np.ones(1, bool)})["total"].values[0] == whole[row]

    def test_the_result_is_estimated_last_unless_it_is_a_small_difference(self, rng):
        assert rules_of(orders()).tied()[0][-1] == "total"
        cost, profit = rng.normal(1000, 300, ROWS).round(), rng.normal(0, 10, ROWS).round()
        assert rules_of(make_table(revenue=cost + profit, cost=cost, profit=profit)).tied()[0][0] == "profit"

    def test_an_estimate_moves_until_it_divides_the_total(self):
        table = Table({each: orders()[each] for each in ("quantity", "price", "total")})
        rows = make_table(
            quantity=pa.nulls(4, pa.int64()), price=[None, None, 1.0, None], total=[10.01, 9.0, None, 51.77]
        )
        estimates = np.array([6.0, 3.0, 6.0, 100.0])
        moved = rules_of(table).nearest_solvable(rows, "quantity", np.arange(4), estimates, lambda x, _: np.rint(x))
        assert moved.tolist() == [7, 3, 6, 167]


class TestBounds:
    def test_a_column_stays_after_another(self, rng):
        ordered = [datetime(2024, 1, 1) + timedelta(hours=int(hours)) for hours in rng.integers(0, 9000, ROWS)]
        shipped = [each + timedelta(hours=int(rng.integers(4, 72))) for each in ordered]
        table = make_table(ordered=ordered, shipped=shipped)
        rules = rules_of(table)
        low, high = rules.bounds(table, "shipped", np.arange(3))
        assert texts(rules, "bound") == ["shipped >= ordered"]
        assert low.tolist() == [(each - datetime(1970, 1, 1)).total_seconds() for each in ordered[:3]]
        assert np.isposinf(high).all() and rules.bounds(table, "ordered", np.arange(3))[1][0] > low[0]

    def test_columns_that_are_never_equal_stay_apart(self, rng):
        first = rng.integers(0, 50, ROWS)
        rules = rules_of(make_table(first=first, last=first + rng.integers(1, 4, ROWS)))
        assert rules.bounds(make_table(first=[7], last=[0]), "last", np.arange(1))[0] == 8

    def test_parts_fit_in_what_their_total_leaves(self, rng):
        parts = rng.integers(0, 50, (3, ROWS))
        rules = rules_of(make_table(a=parts[0], b=parts[1], c=parts[2], total=parts.sum(0)))
        rows = make_table(a=[0, 0], b=[None, 4], c=pa.nulls(2, pa.int64()), total=[10, 10])
        assert np.allclose(rules.bounds(rows, "a", np.arange(2)), [[0, 0], [10, 6]])

    def test_a_label_forces_a_value_and_another_value_excludes_the_label(self, rng):
        status = rng.choice(["working", "retired", "student"], ROWS)
        rules = rules_of(make_table(status=status, hours=np.where(status == "retired", 0, rng.integers(0, 60, ROWS))))
        assert texts(rules, "bound") == ["status <> 'retired' OR hours = 0"]
        assert derived(rules, "hours", status=["retired", "student", None], hours=pa.nulls(3, pa.int64())) == [
            0,
            None,
            None,
        ]
        rows = make_table(status=pa.nulls(3, pa.large_string()), hours=[30, 0, None])
        allowed = rules.allowed(rows, "status", np.arange(3), pa.array(["retired", "working"]))
        assert allowed.tolist() == [[False, True], [True, True], [True, True]]

    def test_a_flag_follows_from_what_it_would_have_forced(self, rng):
        employed = rng.integers(0, 2, ROWS)
        rules = rules_of(make_table(employed=employed, hours=employed * rng.integers(0, 4, ROWS) * rng.random(ROWS)))
        assert derived(rules, "employed", employed=pa.nulls(2, pa.int64()), hours=[2.5, 0.0]) == [1, None]

    def test_a_band_bounds_its_number_and_the_number_picks_its_band(self, rng):
        age = rng.integers(0, 90, ROWS)
        table = make_table(age=age, group=np.array(["child", "adult", "senior"])[np.digitize(age, [18, 65])])
        rules = rules_of(table)
        assert "\"group\" <> 'adult' OR age > 17 AND age < 65" in texts(rules, "bound")
        rows = make_table(age=[3.5, 40.5, 120.0], group=["child", "adult", "senior"])
        assert np.array_equal(rules.bounds(rows, "age", np.arange(3)), [[-np.inf, 18, 65], [17, 64, np.inf]])
        assert np.array_equal(rules.allowed(rows, "group", np.arange(3), rows["group"]), np.eye(3))


class TestChance:
    @pytest.mark.parametrize("rows", [12, 40, 150, 3000])
    def test_random_tables_have_no_rules(self, rows):
        for seed in range(3):
            rng = np.random.default_rng(seed)
            columns = {f"n{size}": rng.integers(0, size, rows) for size in (2, 3, 5, 12, 40, 1000)}
            columns |= {f"rare{i}": (rng.random(rows) < 0.03).astype(int) for i in range(4)}
            columns |= {f"label{size}": LETTERS[rng.integers(0, size, rows)] for size in (2, 4, 20)}
            columns |= {f"x{digits}": rng.lognormal(0, 1, rows).round(digits) for digits in (0, 1, 6)}
            table = make_table(**columns)
            assert rules_of(table.hiding({name: rng.random(rows) < 0.1 for name in columns})).listing() == []

    def test_shuffled_columns_lose_their_rules(self, rng):
        table = Table({name: array.take(rng.permutation(len(array))) for name, array in orders().columns.items()})
        assert rules_of(table).listing() == []

    def test_repeated_rows_prove_nothing(self, rng):
        table = make_table(**{name: rng.integers(0, 500, 100) for name in "abcd"})
        assert rules_of(table.take(np.tile(np.arange(100), 5))).listing() == []

    def test_a_close_correlation_is_no_formula(self, rng):
        x = rng.normal(100, 30, ROWS)
        table = make_table(x=x.round(1), y=(2 * x + rng.normal(0, 0.5, ROWS)).round(1))
        assert texts(rules_of(table), "formula") == []

    def test_the_order_of_the_rows_does_not_matter(self, rng):
        table = orders()
        gappy = table.hiding({name: rng.random(len(table)) < 0.1 for name in table.columns})
        first, second = rules_of(gappy), rules_of(gappy.take(rng.permutation(len(table))))
        assert (first.listing(), first.precisions, first.tied()) == (second.listing(), second.precisions, second.tied())
        for one, other in zip(first.lookups, second.lookups, strict=True):
            assert np.array_equal(one.keys, other.keys) and one.values == other.values

    @pytest.mark.filterwarnings("error")
    def test_odd_columns_are_survived(self, rng):
        huge, tiny = rng.normal(size=(2, 50)) * [[1e307], [1e-310]]
        table = make_table(huge=huge, tiny=tiny, same=np.ones(50), none=pa.nulls(50, pa.float64()), twin=huge)
        rules = rules_of(table)
        assert {rule["target"] for rule in rules.listing()} <= {"huge", "twin"}
        assert rules_of(table.take([0])).listing() == []

    def test_no_rules_leave_everything_open(self):
        table, rules, rows = orders(), Rules(), np.arange(2)
        assert rules.derive(table, {"price": np.ones(len(table), bool)})["price"].values.null_count == len(table)
        assert (
            np.isinf(rules.bounds(table, "price", rows)).all() and not rules.has_unseen_key(table, "price", rows).any()
        )
        assert rules.allowed(table, "product_id", rows, table["product_id"]) is None
