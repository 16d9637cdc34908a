PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test bench lint lock stack stack-down

demo: $(INSTALLED)
	$(BIN)/uss demo

test: $(INSTALLED)
	tools/stack run $(BIN)/pytest -n 2 $(TESTS)

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --disable-pip-version-check 'tpchgen-cli>=3'
	tools/stack run $(BIN)/python -m benchmarks $(CASES)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

stack:
	tools/stack up
	@tools/stack env

stack-down:
	tools/stack down

lock: $(INSTALLED)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed. Install it, and run: make PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable '.[dev]'
	touch $@
