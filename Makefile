# Every target sets up what it needs in .venv. PYTHON should be 3.14, as .python-version says.
PYTHON ?= python3.14
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# uv unpacks PyTorch's several GB sooner than pip, and keeps them for the next install.
UV := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

.PHONY: setup demo test test-slow test-flight test-cluster test-install lint

setup: .venv/.train

# A flight that fails its verdict is shown too, since its log explains the failure.
demo: .venv/.train
	@set -e; run=runs/demo-$$(date +%Y%m%d-%H%M%S); set -x; \
	$(BIN)/pursuit train pair-open --steps 2000000 --out $$run; \
	$(BIN)/pursuit eval $$run; \
	$(BIN)/pursuit render $$run; \
	$(BIN)/pursuit hil $$run --episodes 5 --out $$run/hil || status=$$?; \
	$(BIN)/pursuit log show $$run/hil --video $$run/hil/flight.gif; \
	exit $${status:-0}

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-flight: .venv/.dev
	$(BIN)/pytest -m realtime

test-slow: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow -n 2 --dist worksteal

test-cluster: .venv/.dev
	$(BIN)/pytest -m cluster

test-install: .venv/.dev
	$(BIN)/pytest -m install

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

include $(wildcard make/*.mk)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.train: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Pursuit and PyTorch into .venv"
	$(PIP) uv
	$(UV) --editable '.[train]'
	@touch $@

.venv/.dev: .venv/.train
	$(UV) --editable '.[train,dev]'
	@touch $@
