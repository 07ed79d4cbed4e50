"""Which columns identify somebody well enough for a name, an address or another key to be looked up by them."""

from ..table.values import is_string, matches
from .lookup_trial import Trial
from .sample import Sample

MOST_DISPUTED_KEYS = 0.02  # slips of the pen; more means that different people share a key
# With no clash among 50 keys, the next person shares one of them less than one time in ten.
FEWEST_KEYS_WITHOUT_CLASH = 50
NAME_LIKE = r"^[^0-9@]*(\s[^0-9@]*|\p{Lu}\p{Ll}[^0-9@]*|[^[:ascii:]][^0-9@]*)$"


def identifiers(sample: Sample, entity: str | None) -> set[str]:
    """The keys that are made to be unique. People's names are keys too, but two people can share one."""
    found = {entity} if entity else set()
    for name, kind in sample.kinds.items():
        if kind == "key":
            known = sample.table[name].drop_null()
            if not is_string(known.type) or matches(known, NAME_LIKE).sum() < len(known) / 2:
                found.add(name)
    return found


def identifies(by: str, trial: Trial, sample: Sample, is_identifier: bool) -> bool:
    """Whether rows that share a value of this column are surely about the same person or thing."""
    if is_identifier:
        return trial.disputed_keys <= MOST_DISPUTED_KEYS
    has_no_clash = trial.disputed_keys == 0 and len(sample.counts[by]) >= FEWEST_KEYS_WITHOUT_CLASH
    return has_no_clash and by not in sample.times
