PYTHON ?= python3
SECONDS ?= 60
BIN := .venv/bin

.PHONY: demo test lint bench fuzz

demo: .venv/.core
	$(BIN)/spanbox demo demo --force

test: .venv/.test
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .venv/.torch
	$(BIN)/python -m benchmarks $(ONLY)

fuzz: .venv/.fuzz
	$(BIN)/python tests/fuzz.py $(SECONDS) $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# One stamp for each extra: test, lint, bench, fuzz, torch.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
