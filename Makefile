# Every target sets up .venv itself. The measurements take DATA=, a folder that holds a folder for each data set.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LOWEST := build/lowest
EVERYTHING := .[dev,diffusion,lora,onnx]
RUNS ?= runs
BOARDS := leaderboard-celeba leaderboard-multinli leaderboard-shortcut leaderboard-new-targets leaderboard-ddb
module = $(subst /,.,$(basename $(wildcard benchmarks/*/$(1).py)))
export DATA RUNS FULL PRECISION QUALITY
# Without bytecode files, each process that the tests start would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo docs transcript test test-quick test-gpu test-lowest lint $(BOARDS) generative ple collapse benchmark tables suite fit estimator startup
.PHONY: few-labels trainer protect promises slices false-alarms hatecheck audit-speed repair attention attention-lora attention-scratch drift

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable "$(EVERYTHING)"
	touch $@

install: $(READY)

demo: $(READY)
	$(BIN)/fairattn demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2

test-quick: $(READY)
	$(BIN)/pytest --numprocesses 2 $(addprefix tests/,attention cost data groups metrics cli/test_audit.py */test_verdict.py)

test-gpu: $(READY)
	$(BIN)/pytest tests/devices/checks.py

# The oldest version of each dependency that pyproject.toml allows, in an environment of its own.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '[a-z][a-z0-9.-]*>=[a-z0-9.]+' pyproject.toml | tr '>' = > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/pins.txt --editable "$(EVERYTHING)"
	$(LOWEST)/bin/pytest --numprocesses 2 --ignore tests/training/test_processes.py --ignore tests/test_docs.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build --strict

$(BOARDS): $(READY)
	$(BIN)/python -m benchmarks.boards.run $@

suite: $(READY)
	$(BIN)/python -m benchmarks.suite.run $(if $(TEST),--test)
	$(if $(TEST),$(if $(QUALITY),,$(BIN)/python -m benchmarks.suite.other_data))

fit generative protect: $(READY)
	$(BIN)/python -m benchmarks.$@.run

estimator ple promises slices startup: $(READY)
	$(BIN)/python -m $(call module,$@)

collapse: $(READY)
	$(BIN)/pytest --verbose tests/language
	$(BIN)/python -m $(call module,$@)

repair attention trainer: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.$@.run

false-alarms hatecheck drift: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m $(call module,$(subst -,_,$@))

few-labels: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.few_labels.run

audit-speed attention-lora attention-scratch: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.$(subst -,.,$@)

benchmark: $(READY)
	$(BIN)/python -m benchmarks.speed.run
	$(BIN)/python -m benchmarks.speed.limits
	$(BIN)/python -m benchmarks.speed.scale

tables transcript: $(READY)
	$(BIN)/python -m benchmarks.$@
