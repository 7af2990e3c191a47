PYTHON ?= python3
BIN := .venv/bin
# Type and import checkers need the installed shape, with frontends/ and codegen/ below irtest/.
SHAPE ?= .cache/shape
# Two workers with one BLAS thread each beat one worker with two.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST := $(ONE_THREAD) $(BIN)/pytest -n 2
CORE := .cache/core

.PHONY: demo test test-all test-core bench lint shape

demo: .venv/.core
	@$(BIN)/python examples/demo.py

test: lint
	$(PYTEST)

test-all: test .venv/.models
	$(PYTEST) -m slow

# Frameworks lag behind new Pythons, so this installs none: make test-core PYTHON=python3.15
test-core:
	$(PYTHON) -m venv --clear $(CORE)
	$(CORE)/bin/pip install -q -e ".[hypothesis]" pytest-rerunfailures pytest-split pytest-xdist
	$(ONE_THREAD) $(CORE)/bin/pytest -n 2 --core

# The peers use every core, so we do too.
bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed

lint: .venv/.dev shape
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(SHAPE) && $(CURDIR)/$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache irtest
	cd $(SHAPE) && $(CURDIR)/$(BIN)/lint-imports --no-logo --no-cache $(CURDIR)/pyproject.toml

shape:
	@rm -rf $(SHAPE) && mkdir -p $(SHAPE)
	@cp -R irtest $(SHAPE)/ && cp -R frontends codegen $(SHAPE)/irtest/

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q torch==2.13.0 -e ".[dev]"
	@touch $@

.venv/.models: pyproject.toml .venv/.dev
	$(BIN)/pip install -q -e ".[models]"
	@touch $@

.venv/.bench: pyproject.toml .venv/.models
	$(BIN)/pip install -q -e ".[bench]"
	@touch $@
