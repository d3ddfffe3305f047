PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs

demo: .venv/installed
	$(BIN)/twin run quickstart --out results/quickstart --update

test: .venv/installed-dev
	$(BIN)/pytest -n 2 $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

docs: .venv/installed
	$(BIN)/twin schema > docs/scenario.schema.json
	$(BIN)/twin schema --markdown > docs/reference.md

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
