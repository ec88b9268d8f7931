# Each target first sets up what it needs, in $(VENV). docs/install.md has the details.
VENV ?= .venv
JOBS ?= 2
SEEDS ?= 0:1000
BIN := $(abspath $(VENV))/bin
export VENV
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-long sweep lint format setup

demo:
	@bash scripts/setup.sh
	"$(BIN)/python" -m miopen_ir.tools.demo

test: setup
	"$(BIN)/lit" -j $(JOBS) --succinct --verbose test/lit
	"$(BIN)/pytest" -q -n $(JOBS) --dist worksteal

test-long: setup
	"$(BIN)/pytest" -q -n $(JOBS) --dist worksteal -m long

sweep: setup
	"$(BIN)/python" test/sweep.py $(SEEDS) --jobs $(JOBS)

lint: setup
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-logo

format: setup
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .

setup:
	@bash scripts/setup.sh --dev
