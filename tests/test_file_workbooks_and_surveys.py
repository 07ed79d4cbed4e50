import datetime as dt
import zipfile

import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from file_helpers import convert, read
from python_calamine import CalamineWorkbook

from ttita_sql.errors import TtitaError

SALES = [
    ["Sales in 2020", "", "", ""],
    ["day", "code", "amount", "note"],
    *([dt.date(2020, 1, 1 + i), str(10 + i), "" if i == 2 else 1.125 * i, "=1+1" if i else ""] for i in range(6)),
    ["Total", "", 14.625, ""],
]


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(
        tmp_path / "in.xlsx", {"strings_to_formulas": False, "default_date_format": "d/m/yy"}
    ) as book:
        for name, rows in {"Shops": [["shop", "size"], ["a", 1]], "Sales": SALES}.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(1 + index, 2, row)
    return tmp_path / "in.xlsx"


def test_a_sheet_comes_back_with_each_cell_in_its_place_and_type(workbook, tmp_path):
    fills = {"amount": "0.1::DOUBLE + 0.2", "note": "'=SUM(A1)'"}
    output = convert(workbook, tmp_path / "out.xlsx", fills, sheet="sales")
    sheet = CalamineWorkbook.from_path(output).get_sheet_by_name("Sales", load_merged_cells=False)
    expected = [list(row) for row in SALES]
    expected[4][2], expected[2][3] = 0.1 + 0.2, "=SUM(A1)"
    assert sheet.start == (1, 2) and sheet.to_python() == expected
    assert b"<f>" not in zipfile.ZipFile(output).read("xl/worksheets/sheet1.xml")
    assert [row["amount"] for row in read(workbook, sheet="Sales", decimal_comma=True)] == [
        0,
        1.125,
        None,
        3.375,
        4.5,
        5.625,
    ]


def test_the_sheet_is_asked_for(workbook):
    with pytest.raises(TtitaError, match=r"--sheet Sales.*'Shops'"):
        read(workbook)
    with pytest.raises(TtitaError, match="Did you mean 'Sales'"):
        read(workbook, sheet="Sale")


@pytest.mark.parametrize(
    "cell, output, said",
    [("x" * 40_000, "out.xlsx", "40,000 characters"), ("a\0b", "out.sav", "NUL")],
    ids=["long", "NUL"],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, cell, output, said):
    (tmp_path / "in.csv").write_text(f"n,note\n1,ok\n2,{cell}\n")
    with pytest.raises(TtitaError, match=f"'note' .*{said}"):
        convert(tmp_path / "in.csv", tmp_path / output)


@pytest.mark.parametrize("name", ["in.xlsx", "in.xls", "in.dta", "in.sav"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(TtitaError, match=f"Cannot read {name}"):
        read(tmp_path / name)


LABELS = {"column_labels": {"vote": "Party voted for", "age": "Age in years"}, "file_label": "Poll"}


@pytest.fixture(params=[".sav", ".dta"])
def poll(request, tmp_path):
    """A survey file, its code for a refusal, and the function that reads it."""
    path, code = tmp_path / f"in{request.param}", 9.0 if request.param == ".sav" else "a"
    frame = pd.DataFrame({"vote": [1, 2, code, 1], "age": [30.0, code, 50.5, None], "town": ["Ulm", "", "Graz", "Ulm"]})
    described = LABELS | {"variable_value_labels": {"vote": {1: "Left", 2: "Right", code: "Refused"}}}
    if request.param == ".sav":
        pyreadstat.write_sav(frame, path, missing_ranges={"vote": [9], "age": [{"lo": 0, "hi": 10}]}, **described)
        return path, code, pyreadstat.read_sav
    pyreadstat.write_dta(frame, path, missing_user_values={"vote": ["a"], "age": ["a"]}, **described)
    return path, code, pyreadstat.read_dta


def test_a_survey_keeps_its_labels_and_the_codes_of_unfilled_cells(poll):
    path, code, load = poll
    assert [list(row.values()) for row in read(path)] == [
        [1, 30, "Ulm"],
        [2, None, None],
        [None, 50.5, "Graz"],
        [1, None, "Ulm"],
    ]
    _, before = load(path, user_missing=True)
    frame, after = load(convert(path, path.with_stem("out"), {"age": "40"}), user_missing=True)
    assert list(frame.vote) == [1, 2, code, 1] and list(frame.age) == [30, 40, 50.5, 40]
    for fact in (
        "column_names_to_labels",
        "variable_value_labels",
        "file_label",
        "missing_ranges",
        "original_variable_types",
    ):
        assert getattr(after, fact) == getattr(before, fact)


def test_labels_pass_between_stata_and_spss(poll):
    path = poll[0]
    other, load = (".dta", pyreadstat.read_dta) if path.suffix == ".sav" else (".sav", pyreadstat.read_sav)
    frame, metadata = load(convert(path, path.with_name(f"out{other}")), apply_value_formats=True)
    assert list(frame.vote.dropna()) == ["Left", "Right", "Left"] and metadata.column_labels[0] == "Party voted for"


def test_a_name_that_a_survey_file_cannot_hold_becomes_the_label(tmp_path):
    (tmp_path / "in.csv").write_text("Order Date,CO (GT),in,2nd\n2020-01-01,1,2,3\n")
    _, metadata = pyreadstat.read_dta(convert(tmp_path / "in.csv", tmp_path / "out.dta"))
    assert metadata.column_names_to_labels == {
        "Order_Date": "Order Date",
        "CO_GT": "CO (GT)",
        "v_in": "in",
        "v_2nd": "2nd",
    }
