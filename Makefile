PYTHON ?= python3
BIN := .venv/bin

SERVICES := PATH="$(CURDIR)/.services/bin:$$PATH:/usr/sbin"
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
CONDA ?= $(notdir $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name)))))

.PHONY: demo services test lint bench

demo: .venv/core
	$(BIN)/budwood demo

test: .venv/dev services
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The real browser, broker and RTSP server that tests start. Tests that lack one are skipped, and say so.
services:
	@for name in chromium mosquitto; do \
	    ($(SERVICES); command -v $$name >/dev/null) \
	    || { command -v apt-get >/dev/null && $(SUDO) apt-get update -qq \
	        && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $$name; } \
	    || echo "Could not install $$name with apt-get. Put it on PATH to run the tests that need it." >&2; \
	done
	@($(SERVICES); command -v mediamtx >/dev/null) \
	|| { test -n "$(CONDA)" && $(CONDA) create -qy -p "$(CURDIR)/.services" --override-channels -c conda-forge mediamtx; } \
	|| echo "Could not install mediamtx from conda-forge with micromamba, mamba or conda. Put it on PATH to run the RTSP tests." >&2

lint: .venv/dev
	$(BIN)/ruff check src tests benchmarks
	$(BIN)/ruff format --check src tests benchmarks
	$(BIN)/mypy
	$(BIN)/lint-imports

TABLES := accuracy novelty loop video conditions answers detectors incremental adaptation speed features footprint soak

bench: .venv/bench .venv-peers/ready .venv-detectors/ready
	for table in $(TABLES); do $(BIN)/python -m benchmarks.$$table || exit 1; done
	for encoder in fastest accurate; do for table in accuracy novelty "loop --only stream alarms"; do \
	    $(BIN)/python -m benchmarks.$$table --encoder $$encoder || exit 1; done; done
	$(BIN)/python -m benchmarks.plots docs/images

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install --quiet --editable '.[dev,train]'
	touch $@

.venv/bench: .venv/core
	$(BIN)/pip install --quiet --editable '.[bench,train]'
	touch $@

# The peers get environments of their own: they are never among budwood's dependencies.
.venv-peers/ready: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

# alibi-detect needs an older NumPy than the others.
.venv-detectors/ready: benchmarks/peers/detectors.txt
	$(PYTHON) -m venv .venv-detectors
	.venv-detectors/bin/pip install --quiet --requirement $<
	touch $@
