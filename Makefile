PYTHON ?= python3
BIN := .venv/bin
TESTS ?= not slow and not exhaustive

.PHONY: demo test test-all lint bench docs lowest

demo: .venv/installed
	$(BIN)/twin run quickstart --out results/quickstart --update

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m "$(TESTS)" $(PYTEST_ARGS)

test-all:
	$(MAKE) test TESTS=

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

docs: .venv/installed-dev
	$(BIN)/python docs/make_api.py > docs/api.md
	$(BIN)/twin schema > docs/scenario.schema.json
	$(BIN)/twin schema --markdown > docs/reference.md

# The quickstart with every dependency at the lowest version that pyproject.toml allows.
LOWEST ?= .venv/lowest
lowest:
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\([^",]*\).*/\1==\2/p' pyproject.toml > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --requirement $(LOWEST)/pins.txt .
	rm -rf $(LOWEST)/run
	TWIN_CACHE_DIR=$(LOWEST)/run/cache $(LOWEST)/bin/twin run quickstart --out $(LOWEST)/run/out
	$(LOWEST)/bin/twin report $(LOWEST)/run/out

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
