PYTHON ?= python3
BIN := .venv/bin
export SIMFUSE_DATA ?= $(wildcard ../shared/data)

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/simfuse recommend examples/films.csv --items examples/film-titles.csv --user 42 --why

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench PARTS="size serving"` runs other modules of benchmarks/. docs/benchmarks.md lists them.
PARTS ?= speed reading width
bench: export SIMFUSE_PEERS_PYTHON = $(CURDIR)/.venv-peers/bin/python
bench: .venv/installed-dev .venv-peers/installed
	@test -d "$(SIMFUSE_DATA)" || { echo "Set SIMFUSE_DATA to the folder of public data sets."; exit 2; }
	for part in $(PARTS); do $(BIN)/python -m benchmarks.$$part || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/installed

.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -r $<
	touch $@
