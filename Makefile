PYTHON ?= python3
VENV ?= .venv
# EXTRA=cuda or EXTRA=tpu installs JAX for that accelerator, and insists on it.
EXTRA ?= cpu
PLATFORM := $(if $(filter cpu,$(EXTRA)),auto,$(subst cuda,gpu,$(EXTRA)))
# A CPU decodes smaller problems in the report, to finish as soon as an accelerator would.
BRIEF := $(if $(filter cpu,$(EXTRA)),--decode_size=4 --seconds=6)
BIN := $(VENV)/bin

.PHONY: run test lint package-test benchmark accelerator-report

run: $(VENV)/.installed-$(EXTRA)
	$(BIN)/python launch/tpu.py --exp=qbf_pencil --mesh.platform=$(PLATFORM) $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package-test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -m slow tests/test_package.py

benchmark: $(VENV)/.installed-$(EXTRA) $(VENV)/.installed-benchmark
	$(BIN)/python experiments/benchmark.py --mesh.platform=$(PLATFORM) $(ARGS)

accelerator-report: $(VENV)/.installed-$(EXTRA) $(VENV)/.installed-benchmark
	$(BIN)/python experiments/benchmark.py --mesh.platform=$(PLATFORM) --check_attention --json $(BRIEF) $(ARGS) > accelerator-report.json

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
