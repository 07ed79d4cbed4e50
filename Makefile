PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

test: .venv/test.installed
	$(BIN)/pytest

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# On a machine with CUDA. DATA is the folder of the benchmark's tables.
gpu: .venv/test.installed
	$(BIN)/pytest tests/test_cuda.py
	$(BIN)/python -m benchmarks.peers $(DATA) --no-peers --copies 10

# The stem names an extra of pyproject.toml.
.PRECIOUS: .venv/%.installed
.venv/%.installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
