PYTHON ?= python3
BIN := .venv/bin

.PHONY: install test demo

install: .venv/installed

# pip 24.1 and later refuse the metadata of omegaconf 2.0, which fairseq needs.
.venv/installed: requirements.txt setup.py compat/fairseq_s2sdm_compat.pth
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet pip==24.0
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo/run.sh demo-output
