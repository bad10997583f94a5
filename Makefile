# The version that .python-version names if it is installed, and else whichever `python3` is.
PINNED := python$(shell cat .python-version)
PYTHON ?= $(shell $(PINNED) -c '' 2>/dev/null && echo $(PINNED) || echo python3)
SECONDS ?= 60
BIN := .venv/bin
LOWEST := .venv/lowest
# A few quick tests for each library but PyTorch's.
QUICK := tests/cli tests/test_api.py tests/test_stored.py tests/boost/test_exporters.py \
	tests/boost/test_trees.py::test_the_estimator_works_in_scikit_learn tests/core/test_assignment.py \
	tests/formats/test_csv.py tests/media/test_headers.py tests/media/test_video.py \
	tests/runtime/test_workers.py tests/tasks/test_previews.py

.PHONY: demo test lint lowest bench fuzz has-onnx

demo: .venv/.core
	$(BIN)/spanbox demo demo --force

test: .venv/.test .venv/.trackers
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/.test .venv/.torch .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The lowest versions that pyproject.toml allows. The second install adds the tests' tools, and leaves those alone.
# Without CI set, the tests that need PyTorch skip.
lowest: .venv/.uv | has-onnx
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[cluster,onnx,pandas,video]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) --editable '.[test]'
	CI= NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(LOWEST)/bin/pytest --numprocesses auto --dist worksteal $(QUICK)

bench: .venv/.bench .venv/.torch .venv/.trackers .venv/.opencv4
	$(BIN)/python -m benchmarks $(ONLY)

fuzz: .venv/.fuzz
	$(BIN)/python tests/fuzz.py $(SECONDS) $(ONLY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' \
	  || { echo "spanbox needs Python 3.14 or newer. Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

has-onnx: | $(BIN)/python
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info >= (3, 15))' \
	  || { echo "This needs ONNX Runtime, which has no build past Python 3.14. Install $(PINNED), and delete .venv."; exit 1; }

.venv/.test .venv/.bench .venv/.fuzz: | has-onnx

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.uv: | $(BIN)/python
	$(BIN)/pip install --quiet uv
	touch $@

# The references for tracking, without the second OpenCV that they ask for.
.venv/.trackers: Makefile | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps tabulate trackeval==1.3.0 trackers==2.6.1
	touch $@

# OpenCV 5 has no Haar cascade, so that peer has an environment of its own.
.venv/.opencv4: | $(BIN)/python
	$(BIN)/python -m venv .venv/opencv4
	.venv/opencv4/bin/pip install --quiet 'opencv-python-headless==4.*'
	touch $@

# One stamp for each extra: test, lint, bench, fuzz, torch.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
