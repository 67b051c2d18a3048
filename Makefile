PYTHON ?= python3
BIN := .venv/bin

.PHONY: install test test-quick test-gpu test-install demo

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
	$(BIN)/python -m compileall -q s2sdm fairseq_s2sdm compat  # for the many commands that the tests start
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

test-gpu: install
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no GPU")'
	$(BIN)/pytest tests/gpu
	$(BIN)/python benchmarks/step_cost.py --model iwslt --sentences 160 --fp16

test-install: install
	$(BIN)/pytest --verbose tests/install/installing.py

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo/run.sh demo-output
