# Isaac Lab in .venv-isaaclab (7.6 GB). It needs Linux and Python 3.12, and pins its own torch.
ISAACLAB_PYTHON ?= python3.12
ISAACLAB := .venv-isaaclab/bin

.PHONY: setup-isaaclab test-isaaclab

setup-isaaclab: .venv-isaaclab/.installed

# uv writes no bytecode, and without any, each command spends seconds on importing torch.
test-isaaclab: .venv-isaaclab/.installed
	PYTHONDONTWRITEBYTECODE= $(ISAACLAB)/pytest tests/isaaclab

# uv unpacks these packages five times as fast as pip.
.venv-isaaclab/.installed: pyproject.toml constraints-isaaclab.txt
	$(ISAACLAB_PYTHON) -m venv .venv-isaaclab
	$(ISAACLAB)/python -m pip install --quiet --constraint constraints-isaaclab.txt uv
	$(ISAACLAB)/uv pip install --quiet --python $(ISAACLAB)/python \
	  --constraint constraints-isaaclab.txt --editable '.[isaaclab]' hypothesis pytest
	@touch $@

.PHONY: bench-simulators

bench-simulators: .venv/.train .venv-isaaclab/.installed .venv-crazyflow/.installed
	@$(BIN)/python benchmarks/simulators/compare.py $(OPTIONS)

.venv-crazyflow/.installed: benchmarks/simulators/crazyflow-requirements.txt | .venv/.train
	$(PYTHON) -m venv .venv-crazyflow
	$(BIN)/uv pip install --quiet --python .venv-crazyflow/bin/python --requirement $<
	@touch $@
