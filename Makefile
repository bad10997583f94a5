PYTHON ?= python3
SECONDS ?= 60
BIN := .venv/bin

.PHONY: demo test lint bench fuzz

demo: .venv/.core
	$(BIN)/spanbox demo demo --force

test: .venv/.test .venv/.trackers
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .venv/.torch .venv/.trackers
	$(BIN)/python -m benchmarks $(ONLY)

fuzz: .venv/.fuzz
	$(BIN)/python tests/fuzz.py $(SECONDS) $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# The references for tracking, without the second OpenCV that they ask for.
.venv/.trackers: | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps tabulate trackeval==1.3.0 trackers==2.6.1
	touch $@

# One stamp for each extra: test, lint, bench, fuzz, torch.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
