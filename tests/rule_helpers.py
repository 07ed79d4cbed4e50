"""Shorthands for the tests of rules."""

import string

import numpy as np
import pyarrow as pa

from ttita_sql.rules import find_rules
from ttita_sql.steps import finish
from ttita_sql.table.profile import profile_table
from ttita_sql.table.table import Table
from ttita_sql.table.values import plain

LETTERS = np.array(list(string.ascii_lowercase))


def make_table(**columns):
    return Table({name: plain(pa.array(values)) for name, values in columns.items()})


def orders(count=1500):
    rng = np.random.default_rng(2)
    customer, product, quantity = rng.integers(0, 150, count), rng.integers(0, 40, count), rng.integers(1, 9, count)
    price = rng.lognormal(3, 1, 40).round(2)[product]
    return make_table(
        customer_id=1000 + customer,
        email=[f"u{each}@example.com" for each in customer],
        product_id=[f"P-{each}" for each in product],
        price=price,
        quantity=quantity,
        total=(quantity * price).round(2),
    )


def rules_of(table, targets=None, declared=(), kinds=None, search=True):
    profiles = profile_table(pa.table(dict(table.columns)), {}, kinds or {}, {})
    all_kinds = {name: profile.kind for name, profile in profiles.items()}
    return finish(find_rules(table, all_kinds, targets or list(all_kinds), list(declared), search, None))


def texts(rules, kind):
    return [rule["rule"] for rule in rules.listing() if rule["kind"] == kind]


def with_gaps(table, name):
    gap = np.arange(len(table)) % 10 == 3
    return table.hiding({name: gap}), gap


def recovered(table, name, **options):
    """The share of a column's hidden cells that the rules of the rest fill with their very values."""
    gappy, gap = with_gaps(table, name)
    fills = rules_of(gappy, [name], **options).derive(gappy, {name: gap})[name].values
    return np.mean([fill == truth for fill, truth in zip(fills.filter(gap), table[name].filter(gap), strict=True)])


def derived(rules, target, **columns):
    """The target's fills in these rows. The rules' other columns are missing."""
    table = make_table(**columns)
    table = table.replacing({name: pa.nulls(len(table)) for name in rules.columns if name not in columns})
    return rules.derive(table, {target: ~table.is_known(target)})[target].values.to_pylist()
