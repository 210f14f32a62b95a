PYTHON ?= python3
BIN := .venv/bin

LOWEST ?= .venv-lowest
EXTRAS ?= torch,dask,parquet,h5ad

# A worker takes a run of neighbouring tests, which share their fixtures, and helps the others when it is done.
# Bytecode is kept even where the environment says not to, or each process that a test starts would compile ngsi anew.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n auto --dist worksteal

.PHONY: run test bench test-lowest lint

run: .venv/installed
	mkdir -p out
	$(BIN)/python examples/wines.py out/wines.csv
	$(BIN)/ngsi discover out/wines.csv --report out/wines.html

test: .venv/installed-dev
	$(PYTEST)

# Accuracy, against benchmarks/recorded.json. DATA is a folder of real tables, ONLY selects measurements by
# name as pytest's -k does, and RECORD=1 makes the figures that it measures the new record.
bench: .venv/installed-dev
	$(PYTEST) -m bench $(if $(DATA),--data="$(DATA)") $(if $(ONLY),-k "$(ONLY)") $(if $(RECORD),--record)

# Every ">=" in pyproject.toml becomes "==". TESTS narrows the run, and EXTRAS the optional dependencies.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	sed -nE 's/.*"([a-z][a-z0-9-]*)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install -q -c $(LOWEST)/lowest.txt -e ".[$(EXTRAS)]" hypothesis polars pytest statsmodels
	$(LOWEST)/bin/python -m pytest -q $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/installed
