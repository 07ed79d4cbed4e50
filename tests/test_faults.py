"""An operator's bad day: interrupts, crashes, full disks and many threads."""

import gc
import os
import pty
import signal
import subprocess
import sys
import termios
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pytest
import torch
from helpers import UNTRAINED, error_of, make_line, one, python, rows

import ttita_sql
from ttita_sql.database import jobs, sessions
from ttita_sql.predictors.transformer.workers import run_batches

ENDLESS = {
    "training": "CALL ttita_train('line', options := {steps: 100000000})",
    "materializing": "INSERT INTO line SELECT range + 100, 'a', NULL FROM range(1000000); CALL ttita_materialize('line')",
}
CHILD = """
import signal, sys, ttita_sql, ttita_sql.database.progress
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
ttita_sql.database.progress.QUIET_SECONDS = 0.1
with ttita_sql.connect(sys.argv[1]) as con:
    con.execute("SET enable_progress_bar = false")
    try:
        con.execute(sys.argv[2]).fetchall()
    except (KeyboardInterrupt, RuntimeError, ttita_sql.duckdb.Error):
        print("versions", con.sql("SELECT max(version) FROM ttita_models()").fetchall()[0][0])
"""


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "shop.duckdb"
    with ttita_sql.connect(path) as con:
        make_line(con, UNTRAINED)
        rows(con, "CALL ttita_materialize('line')")
    return path


def assert_intact(path):
    with ttita_sql.connect(path) as con:
        assert rows(con, "SELECT version FROM ttita_models()") == [(1,)]
        assert one(con, "SELECT count(y) FROM line_imputed") == 500
        assert (
            one(con, "WITH t AS (FROM line LIMIT 500) SELECT count(y) FROM ttita_impute('t', model := 'line')") == 500
        )


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("work", ENDLESS)
def test_a_signal_during_the_progress_bar_stores_nothing(shop, work, sent):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [sys.executable, "-c", CHILD, shop, ENDLESS[work]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, text=True) as child:
        os.close(terminal)
        shown = b""
        while b"Training" not in shown and b"Imputing" not in shown:
            shown += os.read(screen, 1024)
        child.send_signal(sent)
        try:
            said = child.communicate(timeout=30)[0]
        finally:
            child.kill()
            os.close(screen)
    assert said == ("versions 1\n" if sent == signal.SIGINT else "")
    assert_intact(shop)


def test_the_callers_signal_handler_is_back_after_each_query(con):
    def own(number, frame):
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, own)
    try:
        make_line(con, UNTRAINED)
        for sql in ["FROM ttita_models()", "FROM ttita_models(), ttita_missing('line')"] * 10:
            rows(con, sql)
            assert signal.getsignal(signal.SIGINT) is own
        for sql in ("CALL ttita_train('line', 'nothing')", "CALL ttita_train('line', seed := -1)"):
            error_of(con, sql)
            assert signal.getsignal(signal.SIGINT) is own
        rows(con, "EXPLAIN FROM ttita_train('line')")  # no job ends here, so a watcher has to notice
        while signal.getsignal(signal.SIGINT) is not own:
            time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, before)


def test_nothing_is_shown_when_piped(shop):
    result = python(
        CHILD, shop, "CALL ttita_train('line', model := 'other', max_seconds := 2, options := {steps: 100000000})"
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


FULL_DISK = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"


def test_a_full_disk_loses_nothing(shop, tmp_path):
    for sql in (
        f"CALL ttita_train('line', seed := 1, {UNTRAINED})",
        "CALL ttita_materialize('line', details := true, fill_where := 'x < 0')",
    ):
        result = python(FULL_DISK.replace("2000", "100") + CHILD, shop, sql)
        assert result.stdout or "File too large" in result.stderr
        assert_intact(shop)
    with duckdb.connect(shop) as con:
        rows(con, f"COPY line TO '{tmp_path}/in.parquet'")
    (tmp_path / "out.csv").write_text("earlier")
    arguments = ["impute", "in.parquet", "-o", "out.csv", "--database", shop, "--model", "line"]
    result = python(FULL_DISK + "from ttita_sql.cli import main; main()", *arguments, cwd=tmp_path)
    assert "File too large" in result.stderr and (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out.csv", "shop.duckdb"]


STOPPED_WHILE_WRITING = """
import os, signal, sys
from importlib import import_module
from ttita_sql.cli import main
impute = import_module("ttita_sql.cli.impute")
signal.signal(signal.SIGINT, signal.default_int_handler)
sent = int(sys.argv.pop())
impute.write_file = lambda *given: (given[-1].write_text("half"), os.kill(os.getpid(), sent), signal.pause())
main()
"""


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_while_the_command_writes_leaves_the_earlier_output(shop, tmp_path, sent):
    with duckdb.connect(shop) as con:
        rows(con, f"COPY line TO '{tmp_path}/in.parquet'")
    (tmp_path / "out.csv").write_text("earlier")
    arguments = ["impute", "in.parquet", "-o", "out.csv", "--database", shop, "--model", "line", str(int(sent))]
    result = python(STOPPED_WHILE_WRITING, *arguments, cwd=tmp_path)
    assert result.returncode == (130 if sent == signal.SIGINT else -sent) and "Traceback" not in result.stderr
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert_intact(shop)


def test_eight_threads_on_two_databases_with_one_model_name():
    def work(connection, database, thread):
        with connection.cursor() as cursor:
            ttita_sql.register(cursor)
            for turn in range(3):
                value = 1000 * database + 10 * thread + turn
                rows(
                    cursor,
                    f"CREATE OR REPLACE TEMP TABLE t AS SELECT i % 3 AS x, if(i > 0, {value}, NULL) AS y FROM range(30) r(i)",
                )
                rows(cursor, f"CALL ttita_train('t', model := 'own{thread}', {UNTRAINED})")
                version = one(cursor, f"SELECT version FROM ttita_train('t', model := 'shared', {UNTRAINED})")
                assert one(cursor, f"SELECT y FROM ttita_impute('t', model := 'own{thread}')") == value
                assert one(cursor, f"SELECT ttita_impute('shared', 'y', t, version := {version}) FROM t") == value
                rows(cursor, f"CALL ttita_drop('shared', {version})")
            return version

    with ttita_sql.connect() as first, ttita_sql.connect() as second, ThreadPoolExecutor(8) as pool:
        jobs = [
            pool.submit(work, con, database, thread)
            for database, con in enumerate((first, second))
            for thread in range(4)
        ]
        assert max(job.result(timeout=120) for job in jobs) == 12


def test_failed_queries_hold_no_rows_and_a_dropped_connection_frees_its_file(shop, monkeypatch):
    sources, source = [], jobs.Source
    monkeypatch.setattr(jobs, "Source", lambda *given: sources.append(weakref.ref(made := source(*given))) or made)
    con = ttita_sql.connect(shop)
    for _ in range(5):
        error_of(con, "CALL ttita_train('line', 'nothing')")
        error_of(
            con, "WITH t AS (SELECT if(i = 9000, error('late'), i) AS y FROM range(9999) r(i)) FROM ttita_train('t')"
        )
    rows(con, "FROM ttita_impute('line')")
    gc.collect()
    assert len(sources) == 10 and not any(each() for each in sources)
    open_sessions = len(sessions._sessions)
    del con
    gc.collect()
    assert len(sessions._sessions) == open_sessions - 1
    assert python("import duckdb, sys; duckdb.connect(sys.argv[1])", shop).returncode == 0


def test_closing_a_connection_frees_its_file(shop):
    con = ttita_sql.connect(shop)
    rows(con, "FROM ttita_impute('line'); CALL ttita_materialize('line', details := true)")
    con.close()
    assert python("import duckdb, sys; duckdb.connect(sys.argv[1])", shop).returncode == 0


def test_running_out_of_gpu_memory_shrinks_the_batch():
    def work(batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return batch

    assert np.concatenate(list(run_batches(work, [np.arange(20)], torch.device("cuda")))).tolist() == list(range(20))


def test_training_that_runs_out_of_gpu_memory_goes_on_with_smaller_batches(con, monkeypatch):
    from ttita_sql.predictors.transformer.network.model import Network

    losses = Network.losses

    def cramped(network, batch, asked, answers):
        if len(batch.visible) > 30:
            raise torch.OutOfMemoryError
        return losses(network, batch, asked, answers)

    monkeypatch.setattr(Network, "losses", cramped)
    make_line(con)
    assert one(con, "SELECT score < baseline_score / 3 FROM ttita_models()")
