# Each target first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

.PHONY: demo test test-slow lint install dev

demo: install
	$(BIN)/statevec run demo

test: dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-slow: dev
	$(BIN)/pytest -n 2 --dist loadfile -m slow -rs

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
