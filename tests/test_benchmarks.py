"""Each paper's command on a tiny table. The prompted model is left out, as it would be a download."""

import json

import duckdb
from helpers import PANEL, SHOPS

from benchmarks import survey_paper, ttita_paper

TINY = json.dumps({"steps": 2, "width": 16, "feed_forward": 16, "encoder_layers": 1, "decoder_layers": 1})


def test_the_ttita_experiments_run_and_resume(tmp_path):
    duckdb.sql(f"SELECT *, truth || ' It opened on ' || opened AS story FROM ({SHOPS}) LIMIT 100").write_parquet(
        f"{tmp_path}/t.parquet"
    )
    columns = ["--short", "truth", "--long", "story", "--inputs", "city", "floor", "--also", "opened", "shop"]
    command = [f"{tmp_path}/t.parquet", *columns, "--skip", "prompted", "--options", TINY, "--out", str(tmp_path)]
    ttita_paper.main(command)
    tables, finished = (tmp_path / "tables.md").read_text(), (tmp_path / "truth-lstm.json").stat().st_mtime_ns
    assert all(
        name in tables for name in ("Table 2", "Table 3", "without city", "gru", "no_context", "ttita_multi_task")
    )
    ttita_paper.main(command)
    assert (tmp_path / "truth-lstm.json").stat().st_mtime_ns == finished and (tmp_path / "sizes.png").exists()


def test_the_survey_experiments_keep_test_people_from_their_own_answers(tmp_path):
    duckdb.sql(f"SELECT * EXCLUDE (level) FROM ({PANEL})").write_parquet(f"{tmp_path}/t.parquet")
    survey_paper.main(
        [
            f"{tmp_path}/t.parquet",
            "--entity=person",
            "--period=month",
            "--target=hours",
            "--options",
            TINY,
            f"--out={tmp_path}",
        ]
    )
    errors = {path.stem: json.loads(path.read_text())["rmse"] for path in tmp_path.glob("*.json")}
    assert len(errors) == 9 and 0.4 < errors["entity_mean"] < errors["hot_deck"] < 4
