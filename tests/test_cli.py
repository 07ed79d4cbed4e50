import csv
import sys

import duckdb
import pytest
from helpers import SMALL_FLAGS, rows

from ttita_sql.cli import main

LINES = ["code,size,price,day,region"] + [
    f"{i % 7:05},{i % 10},{'' if i % 9 == 0 else f'{i % 10 * 2}.50'},2020-01-{1 + i % 28:02},{'' if i % 11 == 0 else 'ab'[i % 2]}"
    for i in range(120)
]
CLEAN = "\n".join(LINES) + "\n"


@pytest.fixture
def ttita(monkeypatch, tmp_path, capsys):
    """Runs the command in a scratch folder, and gives its output or its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ttita", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run


@pytest.fixture
def impute(ttita, tmp_path):
    def run(text, *flags, output="out.parquet"):
        (tmp_path / "in [1].csv").write_bytes(text.encode())
        said = ttita("impute", "in [1].csv", "-o", output, *SMALL_FLAGS, *flags)
        return (
            said if said.startswith("Error") or output != "out.parquet" else duckdb.sql("FROM 'out.parquet'").fetchall()
        )

    return run


def test_unfilled_cells_come_out_as_they_went_in(impute, tmp_path):
    assert "price (number): filled 14 of 14 cells. Held-out rmse" in impute(CLEAN, output="out.csv")
    for given, written in zip(csv.reader(LINES), csv.reader((tmp_path / "out.csv").open()), strict=True):
        assert all(written) and all(before in ("", after) for before, after in zip(given, written, strict=True))
    assert impute(CLEAN)[1][:3] == ("00001", 1, 2.5)


def test_files_as_people_save_them_give_the_same_result(impute):
    expected = impute(CLEAN)
    for text, *flags in [
        (CLEAN.replace(",", ";"),),
        (CLEAN.replace(",", ";").replace(".", ","), "--decimal-comma"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"),),
        (CLEAN.replace("\n00003", "\n\n,,,,\n00003"),),
        ("Prices\n\n" + CLEAN,),
        ("Prices,,,,\n" + CLEAN, "--skip=1"),
        (CLEAN.replace(",,", ",NA,").replace(",\n", ",NA\n"),),
        (CLEAN.replace("2020-01-", "2020/01/"), "--date-format=%Y/%m/%d"),
    ]:
        assert impute(text, *flags) == expected, text[:80]


@pytest.mark.parametrize(
    "text, flag",
    [
        ("Prices,,,,\n" + CLEAN, "--skip"),
        (CLEAN.replace(",\n", ",NA\n"), "--na"),
        (CLEAN.replace(",,", ",?,"), "--na '?'"),
        (CLEAN.replace(",", ";").replace(".", ","), "--decimal-comma"),
        (CLEAN.replace("2020-01-", "01/02/20"), "--date-format"),
        ("", "--delimiter"),
    ],
    ids=range(6),
)
def test_an_ambiguous_file_names_the_flag(impute, tmp_path, text, flag):
    assert flag in impute(text)
    assert [path.name for path in tmp_path.iterdir()] == ["in [1].csv"]


def test_the_input_is_never_overwritten(impute, tmp_path):
    (tmp_path / "link.csv").symlink_to("in [1].csv")
    assert "overwrite" in impute(CLEAN, output="link.csv")
    assert (tmp_path / "in [1].csv").read_text() == CLEAN


def test_a_stored_model_fills_another_format(ttita, impute):
    impute(CLEAN, "--database=models.duckdb")
    duckdb.sql(
        "COPY (SELECT * REPLACE (NULL::DOUBLE AS price), '2020-01-01T10:00:00Z' AS seen FROM 'out.parquet') TO 'new.jsonl'"
    )
    duckdb.sql(
        "COPY (SELECT * REPLACE (if(size = 1, 2.5, NULL) AS price) FROM read_json('new.jsonl', timestampformat = '%Y')) TO 'new.json'"
    )
    assert "filled 108" in ttita(
        "impute", "new.json", "-o", "done.tsv", "--database=models.duckdb", "--model=in [1]", "--draws=2"
    )
    done = rows(duckdb.connect(), "SELECT count(price), any_value(seen) FROM read_csv('done.tsv', all_varchar = true)")
    assert done == [(240, "2020-01-01T10:00:00Z")]


def test_sql_runs_scripts_and_commands_and_reports_errors(ttita, tmp_path):
    (tmp_path / "make.sql").write_text("\ufeffCREATE TABLE t AS SELECT NULL::INT AS gap, 'a;b' AS s;")
    assert "has no known value" in ttita("sql", "shop.duckdb", "make.sql", "-c", "FROM ttita_missing('t')")
    assert (
        ttita("sql", "shop.duckdb", "-c", "CALL ttita_train('t', 'gpa')")
        == "Error: There is no column 'gpa'. Did you mean 'gap'?"
    )


def test_the_prompt_goes_on_after_an_error(ttita, monkeypatch):
    typed = iter(["FROM nowhere;", "SELECT 'a;", "b' AS first,", "6 * 7; -- done", ".quit"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    assert "42" in ttita("sql")


def test_the_report_is_self_contained_and_escapes_text(ttita, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN.replace("region", "<script>x</script>").replace(",a\n", ",<img src=x>\n"))
    assert "Wrote" in ttita("report", "in.csv", *SMALL_FLAGS)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "&lt;img" in page and "gradient_boosting" in page
    assert not any(markup in page for markup in ("<script", "<img", "<link", "://"))
