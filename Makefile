PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
INSTALL := $(BIN)/python $(PIP) -c constraints.txt

.PHONY: run quick test test-long test-lowest lint

run: .venv/run.ok
	@exec $(BIN)/doorserver serve

quick: .venv/test.ok
	$(BIN)/pytest -q -n auto -m quick -k 'not postgres and not solver' $(ARGS)

test: .venv/test.ok
	scripts/with-postgres $(BIN)/pytest -q -n auto $(ARGS)

test-long: .venv/test.ok
	LONG_RUN=1 scripts/with-postgres $(BIN)/pytest -q $(ARGS)

# An empty PYTHONTZPATH hides the system's time zones, so that tzdata's are read.
test-lowest: .venv/lowest/ok
	PYTHONTZPATH= scripts/with-postgres .venv/lowest/bin/pytest -q -n auto -m lowest $(ARGS)

lint: .venv/lint.ok
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile
	scripts/check-conflict-markers

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "doorserver needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/run.ok: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/%.ok: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	@touch $@

.venv/lowest/ok: pyproject.toml constraints.txt scripts/lowest_versions.py | $(BIN)/python
	$(BIN)/python -m venv --clear $(@D)
	$(BIN)/python scripts/lowest_versions.py >$(@D)/constraints.txt
	$(@D)/bin/python $(PIP) -c $(@D)/constraints.txt -e '.[test]'
	@touch $@
