import csv
import itertools
import math
import os
import re
import shlex
import sys
from datetime import date, timedelta
from xml.etree import ElementTree

import duckdb
import pytest
from helpers import python, rows

from ttita_sql.cli import main
from ttita_sql.files import atomic_output
from ttita_sql.options import options_of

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
        said = ttita("impute", "in [1].csv", "-o", output, "--effort=fast", *flags)
        return (
            said if said.startswith("Error") or output != "out.parquet" else duckdb.sql("FROM 'out.parquet'").fetchall()
        )

    return run


def test_unfilled_cells_come_out_as_they_went_in(impute, tmp_path):
    said = impute(CLEAN, output="out.csv")
    assert "price (number): filled 14 of 14 cells, 14 by formula. Held-out rmse" in said
    assert "formula: price = 2 * size + 0.5 (in all 106 rows that test it)" in said
    for given, written in zip(csv.reader(LINES), csv.reader((tmp_path / "out.csv").open()), strict=True):
        assert all(written) and all(before in ("", after) for before, after in zip(given, written, strict=True))
    assert impute(CLEAN)[1][:3] == ("00001", 1, 2.5)


def test_an_ambiguous_file_gets_one_message_whose_command_fills_it(ttita, tmp_path):
    rows = [f"Zürich,{i % 10},{'?' if i % 9 == 0 else i % 10 * 2},0{1 + i % 9}/02/2020" for i in range(120)]
    (tmp_path / "my table.data").write_bytes("\r\n".join([*rows, ""]).encode("cp1252"))
    message = ttita("impute", "my table.data", "-o", "out.data")
    assert [path.name for path in tmp_path.iterdir()] == ["my table.data"]
    command = message.splitlines()[-1]
    assert command.endswith("--encoding cp1252 --no-header --na '?' --date-format %d/%m/%Y")
    assert "filled 14 of 14" in ttita(*shlex.split(command)[1:])
    assert (tmp_path / "out.data").read_bytes().startswith("Zürich,0,0,01/02/2020\r\n".encode("cp1252"))


def test_fills_are_spelled_like_their_neighbours(impute, tmp_path):
    def row(i, known):
        n = i % 4 + 1
        cells = [f"{n}.00{n},50", f"{n * 7}.{n}.2020", f"{n}5 %", ["TRUE", "FALSE"][n % 2], f"0{n}.30.00", f'"lot {n}"']
        return ";".join([f'"{"abcd"[n - 1]}"', *(cell if known else "" for cell in cells)])

    def text(gaps):
        return "\ufeffPrices\r\n\r\nkind;price;day;share;sold;hour;lot\r\n" + "".join(
            f"{row(i, i not in gaps)}\r\n" for i in range(120)
        )

    assert "Wrote" in impute(text({5, 6}), output="out.csv")
    assert (tmp_path / "out.csv").read_bytes().decode() == text(())


def test_a_row_of_totals_is_neither_learned_from_nor_filled(impute, tmp_path):
    days = [
        f"2020-01-{1 + i % 28:02},{i % 10},{'' if i % 9 == 0 else 50 + i * 7 % 5},{'' if i == 4 else 'a'}"
        for i in range(120)
    ]
    text = "\n".join(["day,size,price,shop", *days, "Total,540,5510,"]) + "\n"
    assert "last row holds totals" in impute(text, "--draws=2", output="out.csv")
    written = list(csv.reader((tmp_path / "out.csv").open()))[1:]
    assert [written.pop(i) for i in (241, 120)] == [["Total", "540", "5510", "", draw] for draw in "21"]
    assert all(45 < int(row[2]) < 60 for row in written)
    assert impute(text)[-1] == ("Total", 540, 5510, None)


def test_a_stored_models_fills_are_not_cut_to_the_types_of_a_new_file(ttita, impute, tmp_path):
    known = [f"c{i % 3},{['02134,0.25', '10001,1', '94107,2'][i % 3] if i % 10 else ','}" for i in range(120)]
    impute("\n".join(["city,zip,dose", *known]), "--database=models.duckdb")
    (tmp_path / "new.csv").write_text("city,zip,dose\nc1,10001,1\nc0,,\n")
    (tmp_path / "new.jsonl").write_text('{"city":"c1","zip":null,"dose":1}\n{"city":"c0"}\n')
    for source in "new.csv", "new.jsonl":
        ttita("impute", source, "-o", "done.csv", "--database=models.duckdb", "--model=in [1]")
        assert (tmp_path / "done.csv").read_text().splitlines()[-1] == "c0,02134,0.25"


def test_a_code_that_is_a_word_leaves_its_column_numbers(impute):
    assert impute(CLEAN.replace(",,", ",refused,"), "--missing-value=price=refused") == impute(CLEAN)


def test_every_option_has_its_flag(ttita):
    shown = ttita("impute", "--help")
    assert [
        option.flag for option in [*options_of("evaluate"), *options_of("impute")] if option.flag not in shown
    ] == []


def test_declared_options_reach_the_model(impute):
    assert "price = size + 100" in impute(CLEAN, "--rule", "price = size + 100")
    noisy = "x,y\n" + "".join(f"{i % 2},{i * i % 7 if i % 10 else ''}.5\n" for i in range(1, 120)).replace(",.5", ",")
    assert {y % 1 for _, y in impute(noisy)} == {0.5} != {y % 1 for _, y in impute(noisy, "--no-rounded")}


def test_a_complete_file_is_written_as_it_is(impute, tmp_path):
    complete = "".join(f"{line}\n" for line in LINES if all(line.split(",")))
    assert "No cell is missing" in impute(complete, output="out.csv")
    assert (tmp_path / "out.csv").read_text() == complete
    assert impute(complete, "--database=models.duckdb").startswith("Error: No cell is missing. Name a target")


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


def test_sql_speaks_utf_8_through_a_pipe_of_any_encoding():
    settings = {"input": "SELECT '東京' AS city, length('東京') * 21", "encoding": "utf-8"}
    done = python(
        "from ttita_sql.cli import main; main()", "sql", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, **settings
    )
    assert "東京" in done.stdout and "42" in done.stdout


KILLED_WHILE_WRITING = """
import os, pathlib
from ttita_sql.files import atomic_output
with atomic_output(pathlib.Path("killed.csv"), []) as partial:
    partial.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_the_next_run_removes_the_folder_of_a_killed_one_but_not_of_a_running_one(tmp_path):
    with atomic_output(tmp_path / "running.csv", []) as running:
        python(KILLED_WHILE_WRITING, cwd=tmp_path)
        assert len(list(tmp_path.glob(".ttita-*"))) == 2
        with atomic_output(tmp_path / "next.csv", []) as partial:
            partial.write_text("whole")
        running.write_text("whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["next.csv", "running.csv"]


def test_the_prompt_goes_on_after_an_error(ttita, monkeypatch):
    typed = iter(["FROM nowhere;", "SELECT 'a;", "b' AS first,", "6 * 7; -- done", ".quit"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    assert "42" in ttita("sql")


def test_the_report_is_self_contained_and_escapes_text(ttita, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN.replace("region", "<script>x</script>").replace(",a\n", ",<img src=x>\n"))
    assert "Wrote" in ttita("report", "in.csv", "--effort=fast")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "&lt;img" in page and "gradient_boosting" in page
    assert not any(markup in page for markup in ("<script", "<img", "<link", "://"))


def test_the_report_shows_shared_gaps_rules_methods_and_the_series(ttita, tmp_path):
    def row(day):
        level = 100 + 30 * math.sin(day / 9)
        readings = "," if day % 40 in (20, 21, 22) else f"{level:.1f},{level / 2 + day % 3:.1f}"
        return f"{date(2020, 1, 1) + timedelta(day)},{readings},{day % 7},{'' if day % 11 == 5 else day % 7 * 3}"

    (tmp_path / "in.csv").write_text("\n".join(["day,level,flow,staff,cost", *map(row, range(120))]))
    assert "Wrote" in ttita("report", "in.csv", "--effort=fast")
    page = (tmp_path / "report.html").read_text()
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert "level and flow are missing in exactly the same rows" in text
    assert "11 cells filled, 11 by formula" in text and "cost = 3 * staff" in text and "<td>formula</td>" in page
    plot = ElementTree.fromstring(re.search("(?s)<svg.*?</svg>", page)[0])
    assert len(plot.findall("rect")) == 3 and len(plot.findall("circle[@r='3']")) == 9
    heights = [float(point.get("cy")) for point in plot.findall("circle")]
    assert len(heights) == 120 and max(abs(a - b) for a, b in itertools.pairwise(heights)) < 15
