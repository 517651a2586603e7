# Each target does its own set-up in .venv. Pass options with ARGS, as in `make test ARGS="-k slicing"`.

PYTHON ?= python3
# One more than there are cores, since many tests wait. Each job starts a broker, so there are at most six.
JOBS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 6))')
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
DEMO := examples/quickstart

.PHONY: demo test lint qt3 bench bench-costs bench-scale bench-schematron bench-views chaos simulate

demo: .venv/installed
	$(BIN)/demaq run $(DEMO)/shop.dq --exit-when-idle --print answers \
		--send prices=$(DEMO)/prices --send orders=$(DEMO)/orders
	$(BIN)/demaq test $(DEMO)/scenario.xml

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

qt3: .venv/installed
	$(BIN)/python ../shared/qt3/score.py $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.peers $(ARGS)

bench-costs: .venv/installed-dev
	$(BIN)/python -m benchmarks.costs $(ARGS)

bench-scale: .venv/installed-dev
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-schematron: .venv/installed-dev
	$(BIN)/python -m benchmarks.schematron $(ARGS)

bench-views: .venv/installed-dev
	$(BIN)/python -m benchmarks.views $(ARGS)

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: .venv/installed-dev
	$(BIN)/python -m tests.simulation $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Demaq needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
