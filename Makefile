PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test lint floors gpu

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

test: .venv/test.installed
	$(BIN)/pytest

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs TESTS on the oldest release that pyproject.toml allows of each dependency.
# TORCH=2.13.0 takes that release of PyTorch instead, where the oldest would be a download of gigabytes.
floors:
	$(PYTHON) -m venv --clear .venv-floors
	sed -nE 's/.*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml \
		| sed -E '/^setuptools/d$(if $(TORCH),; s/^torch==.*/torch==$(TORCH)/)' > .venv-floors/constraints.txt
	grep experimental-parser constraints.txt >> .venv-floors/constraints.txt
	.venv-floors/bin/pip install --quiet --constraint .venv-floors/constraints.txt --editable ".[test]"
	.venv-floors/bin/pytest $(TESTS)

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
