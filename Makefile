PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

# A strict editable install links each source file, which mypy needs. A folder's time changes
# when a file is added to it, so depending on the folders relinks at the right moments.
SOURCES := $(shell find api graphs protocols runtime cluster learning -type d -not -name __pycache__)
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt \
	--config-settings editable_mode=strict --editable

.PHONY: demo test lint

demo: $(VENV)/demo.installed
	$(BIN)/beliefmesh demo --progress

test: $(VENV)/test.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/%.installed
$(VENV)/%.installed: pyproject.toml constraints.txt $(SOURCES) | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
