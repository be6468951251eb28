PYTHON ?= python3
# A package index with another build of torch, such as that for CUDA 12. It counts when the venv is made.
TORCH_INDEX ?=
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test quick lint bench bench-service bench-debugger bench-courses

run: $(VENV)/installed
	$(BIN)/warpgrade serve $(ARGS)

test: $(VENV)/installed
	$(BIN)/pytest $(ARGS)

quick: $(VENV)/installed
	$(BIN)/pytest -m "not slow and not docker" $(ARGS)

bench: $(VENV)/installed
	$(BIN)/python benchmarks/run.py $(ARGS)

bench-service: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python benchmarks/service.py $(ARGS)

bench-debugger: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python benchmarks/debugger.py $(ARGS)

bench-courses: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python benchmarks/courses.py $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml constraints.txt editor/package-lock.json $(wildcard editor/src/*)
	@test "$$(uname -s)" = Linux || { echo "Missing: Linux. The README has the ways to grade on other systems."; exit 1; }
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
		|| { echo "Missing: Python 3.11 or later. Install it, or name it: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null \
		|| { echo "Missing: Python's venv module. On Debian or Ubuntu: apt-get install python3-venv"; exit 1; }
	@$(PYTHON) -c 'import ctypes; ctypes.CDLL("libseccomp.so.2")' 2>/dev/null \
		|| { echo "Missing: libseccomp. On Debian or Ubuntu: apt-get install libseccomp2"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(if $(TORCH_INDEX),$(BIN)/pip install --quiet --force-reinstall --index-url '$(TORCH_INDEX)' -c constraints.txt torch)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@
