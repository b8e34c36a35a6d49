PYTHON ?= python3
VENV ?= .venv
DEVICE ?= cuda
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint fuzz bench published test-gpu bench-gpu check-gpu docs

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
	$(BIN)/python -m tests.fuzz.random_graphs --gpu --count 2000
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

# It uses $(PYTHON) as it is, and so downloads nothing. Each part has its share of ten minutes.
check-gpu: export PYTHONPATH := src:$(PYTHONPATH)
check-gpu: export ARGAND_TEST_DEVICE := $(DEVICE)
check-gpu: export ARGAND_BENCH_DEVICE := $(DEVICE)
check-gpu: sanitize = PYTORCH_NO_CUDA_MEMORY_CACHING=1 timeout 50 compute-sanitizer --error-exitcode 1
check-gpu: kernels = $(PYTHON) -m pytest -q tests/gpu/test_generated.py -m 'not slow'
check-gpu:
	$(PYTHON) -c 'from argand.gpu import Device; Device("$(DEVICE)")'
	failed=; \
	timeout 230 $(PYTHON) -m pytest -q -n auto --maxprocesses 8 tests/gpu -k 'not published' || failed="$$failed tests"; \
	$(sanitize) --tool memcheck $(kernels) || failed="$$failed memcheck"; \
	$(sanitize) --tool racecheck $(kernels) || failed="$$failed racecheck"; \
	timeout 240 $(PYTHON) -m benchmarks gpu --quick || failed="$$failed benchmark"; \
	test -z "$$failed" || { echo "Failed, or out of time:$$failed"; exit 1; }

docs: $(VENV)/.dev
	$(BIN)/python scripts/api_page.py
	$(BIN)/python scripts/operators_page.py
