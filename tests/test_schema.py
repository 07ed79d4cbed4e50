"""The stored format is written out, so that no change of a Python class alters it unnoticed.

After a deliberate change, run this file with Python to write it out again.
"""

import json
from pathlib import Path

import msgspec

from ttita_sql import store
from ttita_sql.predictors import PREDICTORS, predictor_class
from ttita_sql.store.envelope import FORMAT
from ttita_sql.store.schema import Model

WRITTEN = Path(store.__file__).with_name(f"format_{FORMAT}.json")


def describe(node, records):
    """A type in a line, with each record that it holds added to `records`."""
    kind = type(node).__name__.removesuffix("Type").lower()
    if kind == "struct":
        name = getattr(node.cls, "__origin__", node.cls).__name__
        name += "".join(f"[{each.__name__}]" for each in getattr(node.cls, "__args__", ()))
        if records.setdefault(name, (node.cls, None))[0] != node.cls:
            name = f"{node.cls.__module__.split('.')[-1]}.{name}"
        if records.setdefault(name, (node.cls, None))[1] is None:
            fields = {"type": node.tag} if node.tag else {}
            records[name] = node.cls, fields
            fields |= {each.encode_name: describe(each.type, records) + default(each) for each in node.fields}
        return name
    if kind == "union":
        return " | ".join(describe(each, records) for each in node.types)
    if kind == "custom":
        return "tensor" if node.cls.__name__ == "ndarray" else "arrow"
    if kind == "namedtuple":
        return f"[{', '.join(describe(each.type, records) for each in node.fields)}]"
    parts = [getattr(node, part) for part in ("key_type", "value_type", "item_type") if hasattr(node, part)]
    parts += getattr(node, "item_types", ())
    return kind + (f"[{', '.join(describe(each, records) for each in parts)}]" if parts else "")


def default(field):
    if field.required:
        return ""
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return " = default" if isinstance(value, msgspec.Struct) else f" = {json.dumps(value)}"


def current_schema():
    records = {}
    model = describe(msgspec.inspect.type_info(Model), records)
    predictors = {name: describe(msgspec.inspect.type_info(predictor_class(name)), records) for name in PREDICTORS}
    return {"spec": model, "predictors": predictors, "records": {name: records[name][1] for name in sorted(records)}}


def test_the_stored_records_are_as_written_out():
    assert current_schema() == json.loads(WRITTEN.read_text())


if __name__ == "__main__":
    WRITTEN.write_text(json.dumps(current_schema(), indent=1) + "\n")
