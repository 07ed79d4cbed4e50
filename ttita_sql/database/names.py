"""Parses and quotes SQL names and literals."""

import re


def quote(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def readable(name: str) -> str:
    """For SQL that people read: quoted only where a name must be."""
    return name if name.isidentifier() else quote(name)


def literal(value: str) -> str:
    if "\0" in value:  # ends a query's text
        return "(" + " || chr(0) || ".join(map(literal, value.split("\0"))) + ")"
    return "'" + value.replace("'", "''") + "'"


def name_parts(name: str) -> list[str]:
    """Splits at the dots outside double quotes, as `query_table` does: 's."My T"' is ['s', 'My T']."""
    parts = re.findall(r'(?:"[^"]*"|[^."])+', name)
    return [part[1:-1].replace('""', '"') if part[0] == part[-1] == '"' else part for part in parts] or [name]


def model_name(name: str, database: str) -> str:
    """One spelling for all the ways to write a name: in lower case, without the current database and `main`."""
    *place, table = name_parts(name.lower())
    if len(place) > 2 or re.search(r"[/\\]", re.sub(r'"[^"]*"', "", name)):  # a path
        return name.lower()
    if place[:1] == [database.lower()]:
        place = place[1:]
    return ".".join([*(part for part in place if part != "main"), table])
