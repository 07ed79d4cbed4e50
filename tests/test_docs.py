"""The cookbook and the docs' examples run, and nothing public is undocumented."""

import re
from ast import literal_eval
from dataclasses import replace

import nbclient
import nbformat
import pytest
import typer.main
from helpers import ROOT, one, rows

import ttita_sql
from ttita_sql.cli import app
from ttita_sql.imputer.settings import SETTINGS
from ttita_sql.predictors.transformer.presets import PRESETS
from ttita_sql.predictors.transformer.recipe import HYPERPARAMETERS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds shop.duckdb after the cookbook has run on it. Training is cut short, to keep the suite quick."""
    path = tmp_path_factory.mktemp("docs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        for job, recipe in PRESETS["auto"].recipes.items():
            patch.setitem(PRESETS["auto"].recipes, job, replace(recipe, steps=30 if job == "text" else 150))
        with ttita_sql.connect("shop.duckdb") as con:
            for script in ["sample_data.sql", "survey.sql", *sorted(each.name for each in ROOT.glob("sql/[0-9]*.sql"))]:
                results = [
                    rows(con, statement.query)
                    for statement in con.extract_statements((ROOT / "sql" / script).read_text())
                ]
                (path / script).write_text(repr(results[-1]))
        yield path


def test_the_cookbook_does_what_it_says(folder):
    assert (folder / "5_refresh_view.sql").read_text() == "[(1050, 1050)]"
    assert (folder / "6_move_model.sql").read_text() == "[(100, 100)]"
    (_, intercept, *_), (_, slope, *_) = literal_eval((folder / "7_pool_a_regression.sql").read_text())
    assert 10 < slope < 30 and intercept > 0  # each letter of the wood adds 20
    *_, low, high, _, answers_only, true_mean = map(float, (folder / "survey.sql").read_text().strip("[()]").split(","))
    assert low < true_mean < high < answers_only


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sql|python)")], ids=lambda page: page.name)
def test_the_examples_run(folder, page):
    with ttita_sql.connect("shop.duckdb") as con:
        for block in blocks(page, "sql"):
            assert rows(con, block) is not None
        names = {}
        exec("\n".join(blocks(page, "python")), names)
        if "titles" in names:
            assert not names["filled"].title.isna().any()
            assert (
                names["polars_filled"]["title"].to_list()
                == list(names["titles"]["title"])
                == list(names["filled"].title)
            )
        assert one(con, "SELECT count(*) FROM ttita_models()") > 0
        if "con" in names:
            names["con"].close()


def test_jupyter_shows_a_progress_bar(tmp_path):
    code = f"""
import ttita_sql
con = ttita_sql.connect()
con.execute({(ROOT / "sql/sample_data.sql").read_text()!r})
con.execute("CALL ttita_train('reviews', 'price', max_seconds := 2.5, options := {{steps: 100000}})").fetchall()"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(notebook, cwd=str(tmp_path))
    assert any("Training" in output.get("text", "") for output in notebook.cells[0].outputs)


def test_every_function_option_and_flag_is_documented(con):
    reference, method, cli = ((ROOT / "docs" / name).read_text() for name in ("sql.md", "method.md", "cli.md"))
    functions = rows(
        con, "SELECT function_name, parameters FROM duckdb_functions() WHERE starts_with(function_name, 'ttita_')"
    )
    assert len(functions) >= 9
    for name, parameters in functions:
        assert f"{name}(" in reference
        assert [each for each in parameters if not re.search(rf"[`( ]{each}[`,)]", reference)] == []
    assert [key for key in HYPERPARAMETERS | SETTINGS if f"`{key}`" not in method] == []
    for name, command in typer.main.get_command(app).commands.items():
        flags = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")]
        assert [each for each in [f"ttita {name}", *flags] if f"`{each}" not in cli] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or re.search(f"(?mi)^#+ {anchor.replace('-', '.')}$", target.read_text()), (
                f"{page.name}: {anchor}"
            )
