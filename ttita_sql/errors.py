"""The error that users see, and the wording that several layers share."""

import difflib
from collections.abc import Iterable


class TtitaError(ValueError):
    """Bad input. The message names the cause and the fix."""


class UnlearnableColumn(TtitaError):
    """A target that turns out to be beyond a limit. Training goes on without it, unless it was asked for by name."""

    def __init__(self, column: str, message: str) -> None:
        super().__init__(message)
        self.column = column


class NothingToFill(TtitaError):
    """No column has gaps that could be filled. A scheduled training then keeps the model that it has."""


def unknown(what: str, name: object, choices: Iterable[str]) -> TtitaError:
    """An error for a name that is none of `choices`, suggesting the nearest."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    if near:
        hint = f" Did you mean {by_lower[near[0]]!r}?"
    elif by_lower:
        hint = f" Choose from {', '.join(map(repr, list(by_lower.values())[:20]))}."
    else:
        hint = ""
    return TtitaError(f"There is no {what} {name!r}.{hint}")


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The spelling that `names` uses for `name`. As in SQL, case does not matter."""
    matches = [candidate for candidate in names if candidate.lower() == name.lower()]
    return name if name in matches else next(iter(matches), None)


def require_name(what: str, name: str, names: Iterable[str]) -> str:
    choices = list(names)
    found = find_name(name, choices)
    if found is None:
        raise unknown(what, name, choices)
    return found


def require_input(name: str, names: Iterable[str]) -> str:
    """A source's spelling of a column that a model reads."""
    found = find_name(name, names)
    if found is None:
        raise TtitaError(
            f"The model needs the column {name!r}, which the source lacks. Add it, as NULL if it is unknown."
        )
    return found
