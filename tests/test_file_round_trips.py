"""Awkward cells survive every pair of formats. Other libraries than the command's own write the inputs where they can."""

import csv
import datetime as dt
import itertools
import json
import random
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from file_helpers import convert
from python_calamine import CalamineWorkbook

ENDINGS = [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".dta", ".sav"]
WORDS = [
    *["'80s hits", "Keep on truckin'", 'a 5" disk', '"quoted"', "a,b", "a;b", "a\tb", "a|b", "two\nlines", "cr\r\nlf"],
    *[
        "=1+1",
        "@home",
        "#1",
        "back\\slash",
        "\\n",
        " leading",
        "Zürich",
        "東京",
        "🙂",
        "<r>x</r>",
        "_x0041_",
        "{}",
        "g=old",
    ],
    *["true", "12", "1e5", "2020-01-01", "http://example.org", "%s", "x" * 300],
]
COLUMNS = {
    "word": lambda rng: rng.choice(WORDS),
    "zip": lambda rng: f"{rng.randrange(3000):05}",
    "phone": lambda rng: f"+49170{rng.randrange(10**7):07}",
    "serial": lambda rng: f"{rng.randrange(1, 99)}E{rng.randrange(9)}",
    "uuid": lambda rng: f"{rng.getrandbits(32):08X}-AAAA-4BBB-8CCC-{rng.getrandbits(48):012X}",
    "count": lambda rng: rng.randrange(-5, 1000),
    "big": lambda rng: 2**53 + rng.randrange(10**6),
    "huge": lambda rng: Decimal(2**70 + rng.randrange(10**6)),
    "amount": lambda rng: Decimal(f"123456789012345.{rng.randrange(10**4):04}1"),
    "ratio": lambda rng: rng.random() * 10.0 ** rng.randrange(-30, 30),
    "price": lambda rng: rng.randrange(10**5) / 100,
    "day": lambda rng: dt.date(1990, 1, 1) + dt.timedelta(rng.randrange(20_000)),
    "old_day": lambda rng: dt.date(1500, 1, 1) + dt.timedelta(rng.randrange(150_000)),
    "second": lambda rng: dt.datetime(2020, 1, 1) + dt.timedelta(seconds=rng.randrange(10**8)),
    "instant": lambda rng: dt.datetime(2020, 1, 1) + dt.timedelta(microseconds=rng.randrange(10**13)),
}


def random_table(rng):
    names = rng.sample(list(COLUMNS), len(COLUMNS))
    return [{name: None if rng.random() < 0.2 else COLUMNS[name](rng) for name in names} for _ in range(40)]


def text_where_needed(name, value):
    """Workbooks and survey files have no type for these."""
    return str(value) if value is not None and name in ("big", "huge", "amount", "old_day", "instant") else value


def save(rows, path):
    names = list(rows[0])
    if path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="", encoding="utf-8") as stream:
            writer = csv.writer(stream, delimiter="," if path.suffix == ".csv" else "\t")
            writer.writerows([names, *(row.values() for row in rows)])
    elif path.suffix in (".json", ".jsonl"):
        cells = [
            [(n, v if isinstance(v, Decimal) else json.dumps(v, default=str)) for n, v in row.items()] for row in rows
        ]
        objects = ["{" + ", ".join(f'"{name}": {cell}' for name, cell in row) + "}" for row in cells]
        path.write_text("\n".join(objects) if path.suffix == ".jsonl" else f"[{','.join(objects)}]")
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".xlsx":
        settings = {"strings_to_formulas": False, "strings_to_urls": False, "default_date_format": "yyyy-mm-dd"}
        with xlsxwriter.Workbook(path, settings) as book:
            sheet = book.add_worksheet()
            for index, row in enumerate([names, *(itertools.starmap(text_where_needed, row.items()) for row in rows)]):
                sheet.write_row(index, 0, list(row))
    else:
        frame = pd.DataFrame([{name: text_where_needed(name, value) for name, value in row.items()} for row in rows])
        (pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav)(frame, path)


def load(path):
    if path.suffix in (".csv", ".tsv"):
        with path.open(newline="", encoding="utf-8") as stream:
            return list(csv.DictReader(stream, delimiter="," if path.suffix == ".csv" else "\t"))
    if path.suffix in (".json", ".jsonl"):
        text = path.read_text("utf-8")
        return json.loads(text if path.suffix == ".json" else f"[{','.join(text.splitlines())}]", parse_float=Decimal)
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
        return [dict(zip(names, row, strict=True)) for row in rows]
    return (pyreadstat.read_dta if path.suffix == ".dta" else pyreadstat.read_sav)(path)[0].to_dict("records")


def meaning(name, cell):
    """A cell's value, whichever type the format gave it."""
    if pd.isna(cell) or cell == "":
        return None
    example = COLUMNS[name](random.Random(0))
    if isinstance(example, dt.date):
        return dt.datetime.fromisoformat(str(cell))
    return cell if isinstance(example, str) else Decimal(str(cell))


def meanings(rows):
    return [{name: meaning(name, cell) for name, cell in row.items()} for row in rows]


@pytest.mark.parametrize("first, second", list(itertools.product(ENDINGS, repeat=2)))
def test_every_known_cell_survives(tmp_path, first, second):
    (folder := tmp_path / "word=old").mkdir()
    source = folder / f"in [1]{first}"
    save(random_table(random.Random(first + second)), source)
    given = meanings(load(source))
    assert len(given) == 40
    assert meanings(load(convert(source, folder / f"out{second}"))) == given
