PYTHON ?= python3
BIN := .venv/bin
VLLM_VERSION := 0.35.0

.PHONY: demo test lint install vllm

demo: install
	$(BIN)/lattice run demo

test: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/basedpyright

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# vLLM's requirements conflict with Prefect's, so it has an environment of its own.
vllm: .venv-vllm/installed-$(VLLM_VERSION)

.venv-vllm/installed-$(VLLM_VERSION):
	$(PYTHON) -m venv --clear .venv-vllm
	.venv-vllm/bin/pip install vllm==$(VLLM_VERSION)
	touch $@
