PYTHON_VERSION := $(strip $(file < .python-version))
# The interpreter for a new .venv: a version, which uv finds or downloads, or a path.
PYTHON ?= $(PYTHON_VERSION)
VENV_STAMP := .venv/python-$(PYTHON_VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
PRECOMPILE := $(BIN)/python -m stream_gate.precompile
# Numba checks no bounds by default. These tests run with the checks on, and all others without.
KERNEL_TESTS := $(wildcard $(addprefix tests/,text signals sensitive inference cleaning policy dedup \
	pipeline test_gate.py test_fuzz.py))
# Each process runs a broker of its own, and takes whole files, whose tests share fixtures.
# tests/conftest.py sets their order.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder --maxprocesses 4 --numprocesses auto

.PHONY: install demo test test-fast lint dev kafka bench constraints image-test kernels checked-kernels

demo: .venv/product  ## Run the gate on an embedded broker. ARGS=--once exits when all is routed.
	$(BIN)/stream-gate demo $(ARGS)

install: .venv/examples  ## Install the product, and what examples/ needs, into .venv.
	$(PRECOMPILE)

# Broker tests mostly wait, so four processes help even on two cores.
test: lint  ## Every check and test.
	$(MAKE) --jobs 2 --output-sync --no-print-directory kernels checked-kernels
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -q $(KERNEL_TESTS)
	$(PYTEST) --numprocesses 4 $(addprefix --ignore=,$(KERNEL_TESTS)) $(ARGS)

test-fast: kernels  ## The tests that need no broker, browser or Ray.
	$(PYTEST) -q -m "not heavy" $(ARGS)

# Without these, every pytest process would compile the same kernels at the same time.
kernels: dev
	$(PRECOMPILE)

checked-kernels: dev
	NUMBA_BOUNDSCHECK=1 $(PRECOMPILE)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: .venv/dev  ## Install the product, NeMo Curator and the test tools into .venv.

image-test: dev  ## Build the image with buildah, and run it. As root.
	$(BIN)/pytest tests/deploy/image_check.py $(ARGS)

kafka: .venv/product  ## Run Apache Kafka in the foreground on 127.0.0.1:19092.
	$(INSTALL) pytest
	$(BIN)/python -m tests.support.kafka

bench: .venv/bench  ## Measure against the peers: make bench CORPUS=directory
	$(BIN)/python -m benchmarks $(CORPUS) $(ARGS)

constraints: $(VENV_STAMP)  ## Pin the dependencies again. ARGS=--upgrade takes the latest releases.
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --group bench --universal \
		--python-version $(PYTHON_VERSION) --no-header --no-annotate --output-file constraints.txt $(ARGS)

# Replaces a .venv of another Python version. Without uv on PATH, any python3 installs a temporary
# one. It runs in /, because a pyenv shim fails here if pyenv lacks the version in .python-version.
$(VENV_STAMP):
	@set -e; bootstrap=$$(mktemp -d); trap 'rm -rf "$$bootstrap"' EXIT; uv=uv; \
	if ! uv --version >/dev/null 2>&1; then \
		(cd / && python3 -m venv "$$bootstrap" && "$$bootstrap/bin/pip" install --quiet uv); \
		uv=$$bootstrap/bin/uv; \
	fi; \
	"$$uv" venv --clear --no-project --python '$(PYTHON)' .venv; \
	"$$uv" pip install --quiet --python $(BIN)/python pip uv
	touch $@

.venv/product: pyproject.toml constraints.txt $(VENV_STAMP)
	$(INSTALL) --editable .
	touch $@

.venv/examples: .venv/product
	$(INSTALL) --editable '.[documents]' --group examples
	touch $@

.venv/dev: .venv/product
	$(INSTALL) --editable '.[documents,nemo,tokens]' --group dev
	touch $@

.venv/bench: .venv/dev
	$(INSTALL) --group bench
	touch $@
