PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs bench

demo: .venv/product
	@$(BIN)/outcomegate demo

test: .venv/test
	$(BIN)/pytest --numprocesses auto --dist loadfile

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/test
	$(BIN)/python -m tests.support.reference

bench: .venv/test .venv/ray
	$(BIN)/python -m tests.benchmarks

.venv/product: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(PIP) --editable .
	@touch $@

.venv-mlflow:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet mlflow==3.19.0

.venv/test .venv/lint .venv/ray: .venv/%: .venv/product
	$(PIP) --editable '.[$*]'
	@touch $@
