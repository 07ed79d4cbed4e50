import os
from pathlib import Path

import pytest
from helpers import PANEL, make_line, make_shops, rows

import ttita_sql

# With no hub and an empty cache, no training with default options waits for a pretrained model, even in a subprocess.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(Path(__file__).with_name("no_such_cache"))}
os.environ.update(OFFLINE)


@pytest.fixture
def con():
    with ttita_sql.connect() as con:
        yield con


@pytest.fixture(scope="session")
def shops():
    """A text model. Tests must not change it."""
    with ttita_sql.connect() as con:
        make_shops(con)
        sizes = "{steps: 200, width: 64, feed_forward: 64, decoder_layers: 1, batch_size: 32}"
        rows(con, f"CALL ttita_train('shops', 'sign', kinds := {{sign: 'text'}}, options := {sizes})")
        yield con


@pytest.fixture(scope="session")
def line():
    """A number model. Tests must not change it."""
    with ttita_sql.connect() as con:
        make_line(con)
        yield con


@pytest.fixture(scope="session")
def panel():
    """A panel model. Tests must not change it."""
    with ttita_sql.connect() as con:
        rows(con, f"CREATE TABLE truth AS {PANEL}; CREATE TABLE survey AS SELECT * EXCLUDE (level) FROM truth")
        rows(
            con,
            "CALL ttita_train('survey', entity := 'person', period := 'month', options := {steps: 200, batch_size: 96})",
        )
        yield con
