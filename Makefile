VENV ?= .venv
BIN = $(VENV)/bin

# Modules are compiled when first imported, and not all at installation, so that must be allowed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test

demo: $(VENV)/installed
	$(BIN)/alveus demo demo

test: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile

$(VENV)/installed: pyproject.toml
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable ".[test]"
	touch $@
