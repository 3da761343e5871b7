# Each target installs what it needs into .venv. Set VENV to use another environment.
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTHON ?= python3

.PHONY: demo test lint bench

demo: $(VENV)/.has-demo
	$(BIN)/captioner caption examples

test: $(VENV)/.has-dev
	$(BIN)/pytest

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PHOTOS names a folder of at least 400 full-size photos. Without it they are made from examples/.
bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(if $(PHOTOS),--photos "$(PHOTOS)")

$(VENV)/.has-%: pyproject.toml
	test -d $(BIN) || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable ".$(if $(filter-out demo,$*),[$*])"
	touch $@
