"""Gathers a table's rules: those that were declared, and those that its rows show."""

from collections.abc import Mapping

from ..steps import Progress, Steps, part_of
from ..table.table import Table
from .constraints import Constraint
from .lookups import Lookup
from .precision import Precision
from .readings import Readings
from .rule_set import Rules
from .sample import Sample, holds_numbers
from .ties import tied_groups

LABEL = "Finding rules"
MOST_COUNTED_CELLS = 30_000_000  # beyond this, found rules are counted in the sample and not in the whole table


def find_rules(
    table: Table, kinds: Mapping[str, str], targets: list[str], declared: list[str], search: bool, entity: str | None
) -> Steps[Rules]:
    """The result does not depend on the order of the rows. Without `search`, it holds only the declared rules."""
    if not declared and not (search and len(kinds) > 1 and len(table)):
        return Rules()
    sample = yield from part_of(Sample.of(table, kinds, targets), LABEL, 0, 0.05)
    precisions = {}
    for name in kinds:
        yield Progress(LABEL, 0.05)
        if holds_numbers(table, kinds, name):
            precisions[name] = Precision.of(sample.table[name])
    constraints = []
    if declared:
        from .declared import declared_rule  # needs sqlglot, which is slow to import

        constraints = [declared_rule(text, table, sample, precisions) for text in declared]
    lookups: list[Lookup] = []
    if search:
        lookups, found = yield from _search(sample, precisions, constraints, entity)
        fits_whole = len(table) * sum(len(rule.columns) for rule in found) <= MOST_COUNTED_CELLS
        readings = Readings(table if fits_whole else sample.table, precisions)
        for rule in found:
            yield Progress(LABEL, 0.85)
            constraints.append(rule.counted(readings))

    read = {name for rule in constraints for name in rule.columns}
    precisions = {name: precision for name, precision in precisions.items() if name in read}
    value_counts = {name: len(sample.counts[name]) for name in targets if kinds[name] != "key"}
    groups = tied_groups(lookups, constraints, kinds, value_counts)
    rules = Rules(list(targets), lookups, constraints, precisions, groups)
    return (yield from part_of(rules.learning(table), LABEL, 0.85, 1))


def _search(
    sample: Sample, precisions: Mapping[str, Precision], declared: list[Constraint], entity: str | None
) -> Steps[tuple[list[Lookup], list[Constraint]]]:
    from .band_search import find_bands
    from .forced_search import find_forced_values
    from .formula_search import FormulaSearch
    from .lookup_search import LookupSearch
    from .order_search import find_orders

    def are_new(rules: list[Constraint]) -> list[Constraint]:
        said = [(rule.kind, set(rule.columns)) for rule in declared]
        return [rule for rule in rules if (rule.kind, set(rule.columns)) not in said]

    found = are_new((yield from part_of(FormulaSearch(sample, precisions).run(), LABEL, 0.05, 0.4)))
    formulas = [*(rule for rule in declared if rule.kind == "formula"), *found]
    lookups = yield from part_of(LookupSearch(sample, precisions, formulas, entity).run(), LABEL, 0.4, 0.75)
    originals = sample.without_copies()
    orders = yield from part_of(find_orders(originals, precisions, formulas), LABEL, 0.75, 0.8)
    forced = yield from part_of(find_forced_values(originals, lookups, formulas), LABEL, 0.8, 0.83)
    bands = yield from part_of(find_bands(originals, formulas, entity), LABEL, 0.83, 0.85)
    return lookups, [*found, *are_new(forced), *are_new(bands), *are_new(orders)]
