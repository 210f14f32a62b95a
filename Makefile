PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/installed
	mkdir -p out
	$(BIN)/ngsi simulate "M(GM'+G)+G" -o out/example.csv
	$(BIN)/ngsi discover out/example.csv --report out/example.html

test: .venv/installed-dev
	$(BIN)/python -m pytest -q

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
