# Every target sets up .venv itself. The measurements take DATA=, a folder that holds a folder for each data set.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
RUNS ?= runs
BOARDS := main-results leaderboard-celeba leaderboard-multinli leaderboard-budget leaderboard-ddb ablation length-batching
export DATA RUNS

.PHONY: install demo test lint $(BOARDS) generative collapse benchmark tables suite fit estimator
.PHONY: false-alarms hatecheck audit-speed repair attention attention-lora

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,diffusion,lora,onnx]"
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

$(BOARDS): $(READY)
	$(BIN)/python -m benchmarks.boards $@

suite: $(READY)
	$(BIN)/python -m benchmarks.suite $(if $(TEST),--test)

estimator fit generative: $(READY)
	$(BIN)/python -m benchmarks.$@

collapse: $(READY)
	$(BIN)/pytest --verbose tests/language
	$(BIN)/python -m benchmarks.$@

false-alarms hatecheck audit-speed repair attention attention-lora: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.$(subst -,_,$@)

benchmark: $(READY)
	$(BIN)/python -m benchmarks.speed

tables: $(READY)
	$(BIN)/python -m benchmarks.tables
