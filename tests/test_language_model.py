"""Pretrained models as writers. All but the last test use tiny random ones, and ask no hub for anything."""

import json
import os
import random
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import OFFLINE
from helpers import error_of, one, pick, python, rows
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file
from tiny_models import CONFIGS, make_tiny_model
from tokenizers import Regex, Tokenizer, normalizers

import ttita_sql
from ttita_sql.predictors.language_model import checkpoint, pretrained, training, writing
from ttita_sql.predictors.language_model.budget import LOST_CHARACTER
from ttita_sql.predictors.language_model.checkpoint import find_checkpoint
from ttita_sql.predictors.language_model.network import Network
from ttita_sql.predictors.language_model.predictor import DEFAULT_MODEL, DEFAULT_REVISION
from ttita_sql.predictors.language_model.searching import Search
from ttita_sql.predictors.language_model.spelling import Speller, Words
from ttita_sql.predictors.transformer.predictor import Transformer

AS_TEXT = "kinds := {sign: 'text'}, options := {find_rules: false}"

SHOPS = f"""
    SELECT i, {pick("c", "Zürich", "東京", "USA")} AS city, {pick("s", "bakery", "florist")} AS shop,
           'The ' || shop || ' in ' || city AS truth
    FROM range(200) r(i)"""


def make_shops(con):
    rows(con, f"CREATE TABLE shops AS SELECT i, city, shop, if(i % 10 = 0, NULL, truth) AS sign FROM ({SHOPS})")


def train(con, folder, more=""):
    rows(con, f"CALL ttita_train('shops', 'sign', language_model := '{folder}', {AS_TEXT} {more})")


def fills(con, more=""):
    return [sign for (sign,) in rows(con, f"SELECT sign FROM ttita_impute('shops' {more})")][::10]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: make_tiny_model(tmp_path_factory.mktemp(name), name) for name in CONFIGS}


@pytest.fixture(scope="module", params=["t5", "llama"])
def tuned(request, folders):
    with ttita_sql.connect() as con:
        make_shops(con)
        train(con, folders[request.param])
        yield con


@pytest.fixture
def briefly(monkeypatch):
    """A model that has learned nothing rambles, so it also gets few candidates."""
    monkeypatch.setattr(training, "affordable_epochs", lambda *_: 0.1)
    monkeypatch.setattr(writing, "SEARCHES", dict.fromkeys(writing.SEARCHES, (0, 2, 2, 0.5)))
    monkeypatch.setattr(writing, "SECOND_SEARCH", Search(1, 0.5))


@pytest.mark.parametrize("architecture", CONFIGS)
def test_branches_of_a_search_see_what_whole_texts_do(folders, architecture):
    parts = pretrained.load(checkpoint.find_checkpoint(folders[architecture])).parts
    network, prompts = Network(parts, torch.device("cpu"), torch.float32), [[5, 6, 7, 8, 9], [10, 11]]
    context, _ = network.begin(prompts, 3)
    network.extend(context, parents=[0, 1, 1], tokens=[20, 21, 22], seats=[0, 3, 5])
    states = network.extend(context, parents=[2, 2, 0], tokens=[30, 31, 32], seats=[5, 4, 0])
    for state, row, text in zip(states, [1, 1, 0], [[22, 30, 1], [22, 31, 1], [20, 32, 1]], strict=True):
        own = [prompts[row]]
        whole = network.read_texts(own, [text], parts.encoder and network.encode(own))
        assert torch.allclose(state, whole[-1], atol=1e-4)


def test_a_named_model_writes_the_column_in_any_script(tuned):
    assert one(tuned, "SELECT predictors FROM ttita_models()") == {"language_model": 1}
    truth = [text for (text,) in rows(tuned, f"SELECT truth FROM ({SHOPS})")][::10]
    assert np.mean([fill == true for fill, true in zip(fills(tuned), truth, strict=True)]) > 0.5
    assert any("東京" in fill for fill in fills(tuned))


def test_a_fill_depends_on_its_row_alone(tuned):
    rows(tuned, "CREATE TABLE last AS FROM shops WHERE sign IS NULL ORDER BY i DESC LIMIT 3")
    few = rows(tuned, "SELECT sign FROM ttita_impute('last', model := 'shops')")
    assert [sign for (sign,) in few] == fills(tuned)[:-4:-1]


def test_it_gives_confidence_draws_and_views(tuned):
    confidence = rows(tuned, "SELECT sign_confidence FROM ttita_impute('shops', details := true)")[::10]
    assert all(0.5 < each < 1 for (each,) in confidence)
    drawn = fills(tuned, ", draws := 2")
    assert len(drawn) == 40 and None not in drawn and drawn == fills(tuned, ", draws := 2")
    rows(tuned, "CALL ttita_materialize('shops')")
    assert [sign for (sign,) in rows(tuned, "SELECT sign FROM shops_imputed ORDER BY i")][::10] == fills(tuned)


@pytest.mark.parametrize(
    "before, text, is_allowed",
    [
        (" the", " the ca", True),
        (" the ca", " the ca ble", False),
        (" the cable", " the cables", False),
        (" the KX", " the KX-70", True),
        (" the KX-70", " the KX-70,", False),
        (" 3", " 3.", True),
        (" 3.", " 3.7", False),
        (" the", " the \ufffd", True),
    ],
)
def test_a_text_keeps_to_the_words_of_its_column_and_row(before, text, is_allowed):
    assert Speller(Words(["the", "cable"]), "kx-700\n3.5").allows(before, text) == is_allowed


def test_a_text_does_not_end_inside_a_word():
    speller = Speller(Words(["cable"]), "")
    assert speller.may_end(" cable.") and not any(map(speller.may_end, ["", " cab", " cable \ufffd"]))


def test_a_text_holds_at_most_one_unfinished_character():
    speller = Speller(Words(["cable"]), "")
    assert speller.allows(" cable ", " cable " + 3 * "\ufffd") and not speller.allows(
        " cable ", " cable " + 4 * "\ufffd"
    )


def test_a_fill_can_be_stopped_while_a_batch_is_being_written(folders):
    """In a process of its own, where the first batch of held-out texts never ends."""
    code = f"""if True:
        import os, signal, sys, threading, ttita_sql
        from ttita_sql.predictors.language_model.searching import Searcher
        def stuck(*_):
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait()
        Searcher.search = stuck
        con = ttita_sql.connect()
        con.execute("CREATE TABLE t AS SELECT i % 3 AS x, if(i, 'The ' || x, NULL) AS sign FROM range(60) r(i)")
        try:
            con.execute("CALL ttita_train('t', language_model := ?, effort := 'fast', {AS_TEXT})", [sys.argv[1]])
        except BaseException as error:
            print("stopped", error, flush=True)
        os._exit(0)"""
    ran = python(code, folders["t5"])
    assert re.match(r"(?i)stopped.*interrupt", ran.stdout), ran.stderr


def test_the_text_of_a_special_token_is_only_text(folders):
    pieces = pretrained.load(checkpoint.find_checkpoint(folders["t5"])).pieces
    assert pieces.decode(pieces.encode(["a </s> b"])[0]) == " a </s> b"


def test_training_repeats_and_leaves_the_random_state_alone(con, folders, briefly):
    make_shops(con)
    pretrained.load.cache_clear()
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    found = []
    for name in "ab":
        train(con, folders["gpt2"], f", model := '{name}'")
        found.append(rows(con, f"FROM ttita_impute('shops', model := '{name}', details := true)"))
    assert found[0] == found[1]
    assert torch.equal(before[0], torch.get_rng_state()) and before[2] == random.getstate()
    assert (before[1] == np.random.get_state()[1]).all()


def test_a_stored_model_needs_the_very_files_that_were_tuned(tmp_path, briefly):
    folder, database = make_tiny_model(tmp_path / "base"), str(tmp_path / "shops.duckdb")
    with ttita_sql.connect(database) as con:
        make_shops(con)
        train(con, folder)
        first = fills(con)

    def reopened(**config):
        pretrained.load.cache_clear()
        return ttita_sql.connect(database, config=config)

    with reopened() as con:
        assert fills(con) == first
    with reopened(enable_external_access=False) as con:
        assert "enable_external_access is off" in error_of(con, "FROM ttita_impute('shops')")
    make_tiny_model(folder, seed=1)
    with reopened() as con:
        assert "not the ones that were tuned" in error_of(con, "FROM ttita_impute('shops')")
    shutil.rmtree(folder)
    with reopened() as con:
        assert "no such folder" in error_of(con, "FROM ttita_impute('shops')")


def with_pickled_weights(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def with_code_of_its_own(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))


def with_cut_weights(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5_000])


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (shutil.rmtree, "no such folder"),
        (with_pickled_weights, "safetensors"),
        (with_code_of_its_own, "no code of its own"),
        (with_cut_weights, "whole"),
    ],
)
def test_a_named_model_that_cannot_be_loaded_is_an_error(con, folders, tmp_path, spoil, cause):
    folder = Path(shutil.copytree(folders["t5"], tmp_path / "model"))
    spoil(folder)
    make_shops(con)
    message = error_of(con, f"CALL ttita_train('shops', 'sign', language_model := '{folder}', {AS_TEXT})")
    assert f"'{folder}' cannot be loaded" in message and cause in message
    assert not (folder / "ran").exists() and not rows(con, "FROM ttita_models()")


def test_a_model_that_cannot_spell_the_texts_is_refused(con, folders, tmp_path):
    folder = Path(shutil.copytree(folders["t5"], tmp_path / "model"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.normalizer = normalizers.Replace(Regex("[b-i]"), "")
    tokenizer.save(str(folder / "tokenizer.json"))
    make_shops(con)
    assert "tokenizer lacks" in error_of(
        con, f"CALL ttita_train('shops', 'sign', language_model := '{folder}', {AS_TEXT})"
    )


DIARY = "repeat('The weather was ' || climate || '. ', 2) || 'So ended day ' || day"


def make_notes(con, text="'It was ' || climate || ' on day ' || day", count=200, diary=DIARY):
    cells = f"SELECT i AS day, {pick('c', 'cold', 'mild', 'warm')} AS climate FROM range({count}) r(i)"
    rows(
        con, f"CREATE TABLE notes AS SELECT *, {diary} AS diary, if(day % 10 = 0, NULL, {text}) AS note FROM ({cells})"
    )


def train_notes(con, more=""):
    """Returns the chosen predictors and the note."""
    rows(con, f"CALL ttita_train('notes', 'note', kinds := {{note: 'text', diary: 'text', day: 'number'}} {more})")
    return rows(con, "SELECT predictors, note FROM ttita_models()")[0]


@pytest.fixture
def hub(monkeypatch, folders, tmp_path):
    """A stand-in whose only model is the default. Our own network stays out, which makes trainings quick."""
    snapshot = shutil.copytree(folders["t5"], tmp_path / DEFAULT_REVISION)
    state = SimpleNamespace(downloads=[], is_reachable=True, folder=snapshot)

    def snapshot_download(name, revision, local_files_only, **patterns):
        if not local_files_only and state.is_reachable:
            state.downloads.append((name, revision))
            shutil.copytree(folders["t5"], snapshot, dirs_exist_ok=True)
        if (name, revision) not in state.downloads:
            raise LocalEntryNotFoundError("No connection")
        return snapshot

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setattr(Transformer, "suits", lambda *_: False)
    pretrained.load.cache_clear()
    yield state
    pretrained.load.cache_clear()


def test_auto_downloads_the_default_once_and_keeps_it_where_it_is_better(con, hub):
    make_notes(con)
    assert train_notes(con) == ({"language_model": 1}, None)
    assert hub.downloads == [(DEFAULT_MODEL, DEFAULT_REVISION)]


def test_a_download_that_was_cut_short_is_completed(hub):
    checkpoint = find_checkpoint(DEFAULT_MODEL, DEFAULT_REVISION)
    (hub.folder / "model.safetensors").unlink()
    assert find_checkpoint(DEFAULT_MODEL, DEFAULT_REVISION) == checkpoint
    (hub.folder / "tokenizer.json").unlink()
    assert (checkpoint.folder() / "tokenizer.json").exists()


def test_auto_leaves_the_default_alone_unless_the_column_is_named(con, hub):
    make_notes(con)
    rows(
        con, "INSERT INTO notes (note) VALUES (NULL); CALL ttita_train('notes', kinds := {note: 'text', diary: 'text'})"
    )
    assert not hub.downloads


def test_auto_drops_the_default_where_it_is_no_better(con, hub, briefly):
    make_notes(con)
    assert train_notes(con)[0] == {"constant": 1} and hub.downloads


@pytest.mark.parametrize(
    "table, more",
    [
        ({}, ", language_model := 'none'"),
        ({}, ", effort := 'fast'"),
        ({}, ", options := {steps: 5}"),
        ({}, ", max_seconds := 30"),
        ({"diary": "'Day ' || day"}, ""),
        ({"count": 60}, ""),
        ({"count": 6_000}, ""),
        ({"text": "'Было ' || climate || ' в день ' || day"}, ""),
        ({"text": "climate || chr(10) || day"}, ""),
        ({"text": "'It was ' || if(day % 4 = 0, day, 0)"}, ""),
        ({"text": "repeat('It was ' || climate || ' on day ' || day || '. ', 80)"}, ""),
    ],
)
def test_auto_leaves_the_default_alone_where_it_cannot_help(con, hub, table, more):
    make_notes(con, **table)
    assert "pretrained" not in (train_notes(con, more)[1] or "") and not hub.downloads


@pytest.mark.parametrize("obstacle", ["download failed", "[pretrained]", "enable_external_access"])
def test_auto_says_what_kept_it_from_the_default_and_a_named_model_fails(con, hub, monkeypatch, obstacle):
    make_notes(con)
    if obstacle == "download failed":
        hub.is_reachable = False
    elif obstacle == "enable_external_access":
        rows(con, "SET enable_external_access = false")
    else:
        monkeypatch.setitem(sys.modules, "transformers", None)
    predictors, note = train_notes(con)
    assert predictors == {"constant": 1} and obstacle in note
    named = "CALL ttita_train('notes', 'note', kinds := {note: 'text'}, language_model := 'some/model')"
    assert obstacle in error_of(con, named) and not hub.downloads


def test_the_default_model_writes_the_characters_that_auto_expects_of_it():
    """The only test that asks a hub, in a process that is not kept offline. It does without the weights."""
    fetch = "import sys, huggingface_hub as hub; print(hub.hf_hub_download(*sys.argv[1:3], revision=sys.argv[3]))"
    online = {name: value for name, value in os.environ.items() if name not in OFFLINE}
    fetched = python(fetch, DEFAULT_MODEL, "tokenizer.json", DEFAULT_REVISION, env=online)
    if fetched.returncode:
        pytest.skip("the model hub cannot be reached")
    tokenizer = Tokenizer.from_file(fetched.stdout.strip())
    kept = [each for each in map(chr, range(0x2100)) if not re.match(LOST_CHARACTER, each)]
    assert [each for each in kept if tokenizer.decode(tokenizer.encode(f"a{each}b").ids) != f"a{each}b"] == []
