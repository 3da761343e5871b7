# Each target installs what it needs into .venv. Set VENV to use another environment.
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
MINIMUMS_BIN := $(VENV)-minimums/$(notdir $(BIN))
PYTHON ?= python3
# Two workers, in each of which torch and numpy keep to one thread.
TEST = MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(1)/pytest --numprocesses 2 --dist worksteal

.PHONY: demo test test-minimums lint bench

demo: $(VENV)/.has-demo
	$(BIN)/captioner caption examples

test: $(VENV)/.has-dev
	$(call TEST,$(BIN))

# The tests, with every dependency at the lowest version that pyproject.toml allows.
test-minimums:
	$(PYTHON) -m venv $(VENV)-minimums
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | tr -d '"' | sed 's/>=/==/' | grep -v hatchling > $(VENV)-minimums/pins
	$(MINIMUMS_BIN)/python -m pip install --constraint $(VENV)-minimums/pins --editable ".[dev]"
	$(call TEST,$(MINIMUMS_BIN))

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PHOTOS names a folder of 400 or more full-size photos, and CAPTIONS a COCO captions file.
# Without them the input is generated.
bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(if $(PHOTOS),--photos "$(PHOTOS)") $(if $(CAPTIONS),--annotations "$(CAPTIONS)")

$(VENV)/.has-%: pyproject.toml
	test -d $(BIN) || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable ".$(if $(filter-out demo,$*),[$*])"
	touch $@
