# Each target first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

.PHONY: demo test test-slow test-lowest lint install dev

demo: install
	$(BIN)/statevec run demo

test: dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-slow: dev
	$(BIN)/pytest -n 2 --dist loadfile -m slow -rs

# A broad part of the tests, which needs none of the tools, such as TRL, that would raise a version.
LOWEST_TESTS := tests/model/test_families.py tests/model/test_fast_paths.py tests/model/test_precision.py \
	tests/model/test_adapters.py tests/model/test_loading.py tests/training/test_lora.py tests/training/test_memory.py \
	tests/release/test_manuals.py tests/report/test_figures.py tests/data/tables/test_read.py tests/data/readers/test_hub.py \
	tests/analysis/test_published.py tests/probes/fitting/test_logistic.py
LOWEST := $(BIN)/uv pip install --quiet --python .venv-lowest/bin/python

test-lowest: dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(LOWEST) --resolution lowest-direct --requirement pyproject.toml --extra parse
	$(LOWEST) --constraint constraints.txt hypothesis pytest xlsxwriter
	$(LOWEST) --no-deps --editable .
	.venv-lowest/bin/pytest -m "not slow" $(LOWEST_TESTS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed
dev: .venv/installed-dev

# pip fetches torch, so that its own settings decide which build that is. uv is quicker at the rest.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --no-compile --no-deps uv torch
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed tests/models.py
	$(INSTALL) --editable '.[dev]'
	$(BIN)/python -m tests.models
	touch $@
