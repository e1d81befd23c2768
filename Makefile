PYTHON ?= python3
BIN := .venv/bin
APP := framework/vx/labelling/static

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/vx run quickstart

test: .venv/.installed
	$(BIN)/pytest

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint $(APP)
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno fmt --check --line-width 110 $(APP)/*.js

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
