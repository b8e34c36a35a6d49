PYTHON ?= python3
VENV ?= .venv
DEVICE ?= cuda
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint fuzz bench published test-gpu bench-gpu docs

$(VENV)/.core: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(VENV)/.core
	$(BIN)/argand demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto -m 'not slow' $(PYTEST_FLAGS)

test-slow: $(VENV)/.dev
	$(BIN)/pytest -n auto -m slow $(PYTEST_FLAGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(VENV)/.dev
	$(BIN)/python -m tests.fuzz.damaged_models
	$(BIN)/python -m tests.fuzz.random_graphs
	$(BIN)/python -m tests.fuzz.numerics
	$(BIN)/python -m tests.fuzz.round_trips
	$(BIN)/python -m tests.fuzz.streams

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(BENCH_FLAGS)

published: $(VENV)/.dev
	$(BIN)/python -m benchmarks published $(BENCH_FLAGS)

test-gpu: $(VENV)/.dev
	$(BIN)/python -c 'from argand.gpu import Device; Device("$(DEVICE)")'
	ARGAND_TEST_DEVICE=$(DEVICE) $(BIN)/pytest tests/gpu $(PYTEST_FLAGS)

bench-gpu: $(VENV)/.dev
	ARGAND_BENCH_DEVICE=$(DEVICE) $(BIN)/python -m benchmarks gpu --quick $(BENCH_FLAGS)

docs: $(VENV)/.dev
	$(BIN)/python scripts/api_page.py
	$(BIN)/python scripts/operators_page.py
