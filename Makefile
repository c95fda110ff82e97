PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
DEMO_WORKSPACE ?= demo-workspace
NEW_ENOUGH := 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 is needed: make PYTHON=python3.11")'

export MLFLOW_DISABLE_TELEMETRY := true
export DO_NOT_TRACK := true
export MLFLOW_MODEL_CATALOG_URI :=

.PHONY: install demo ui test test-slow lint reference

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@test -x "$(BIN)/pip" && "$(BIN)/python" -c $(NEW_ENOUGH) 2>/dev/null \
		|| { $(PYTHON) -c $(NEW_ENOUGH) && $(PYTHON) -m venv --clear $(VENV); }
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	"$(BIN)/python" -m harness.benchmark demo --workspace "$(DEMO_WORKSPACE)"

ui: install
	cd "$(DEMO_WORKSPACE)" && PATH="$(BIN):$$PATH" mlflow ui

# Files go out in their own order, which starts with the commands. The other order would leave those long ones for last.
test: install
	"$(BIN)/pytest" -m "not slow" --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: install
	"$(BIN)/pytest" -m slow --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --config-file setup.cfg
	"$(BIN)/lint-imports"

reference: install
	"$(BIN)/python" docs/make_reference.py
