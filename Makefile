# Every target sets up .venv itself. The boards take DATA=, a folder that holds celeba/ and multinli/.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
RUNS ?= runs
export DATA RUNS

.PHONY: install demo test lint leaderboard-celeba leaderboard-multinli leaderboard-budget ablation main-results

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,onnx]"
	touch $@

install: $(READY)

demo: $(READY)
	$(BIN)/fairattn demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

main-results leaderboard-celeba leaderboard-multinli leaderboard-budget ablation: $(READY)
	$(BIN)/python -m benchmarks.boards $@
