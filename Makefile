SHELL := bash
PYTHON ?= python3
UV ?= .venv/bin/uv
ENGINE ?= docker
IMAGE_PREFIX ?= localhost/fissile
TAG ?= $(shell sed -n 's/^appVersion: //p' deploy/charts/fissile/Chart.yaml)

IMAGES ?= $(filter-out standalone,$(basename $(notdir $(wildcard deploy/images/*.Containerfile))))
EXTRAS := azure debug fastapi kafka mcp mqtt nats rabbitmq redis s3 wasm
VENV := .venv/bin/python -m
PYTEST := $(VENV) pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder -rfEs
PIP := $(VENV) pip install --quiet --disable-pip-version-check
COMPILE := env -u PIP_FIND_LINKS -u UV_FIND_LINKS $(UV) pip compile --quiet \
	--generate-hashes --no-header --no-annotate
LOCK := $(COMPILE) --universal --python-version 3.11
# Images get the versions that the tests run with.
IMAGE_LOCK := $(COMPILE) --python-platform linux --python-version 3.13 --constraints requirements/dev.txt

# Fissile is many processes, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE
# The tests write names and text in many scripts, whatever the locale.
test test-oldest test-plain test-kind test-node: export PYTHONUTF8 = 1

.PHONY: help run compile test test-oldest test-plain test-kind test-node images check bench generate lock

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

run: .venv/run.installed ## Start Fissile with an example deployed
	@$(VENV) fissile.compiled || true
	@exec $(VENV) fissile up > >(bash examples/hello/welcome.sh)

compile: .venv/run.installed ## Compile the router; after an edit it runs as plain Python until then
	@$(VENV) fissile.compiled

test: .venv/dev.installed ## Run the tests; TESTS takes pytest's arguments
	@$(VENV) fissile.supervisor.nats_program > /dev/null
	$(PYTEST) $(TESTS)

test-oldest: .venv/dev.installed ## Run the tests marked oldest_server on nats-server 2.9.10
	server=$$($(VENV) fissile.supervisor.nats_program oldest) && FISSILE_NATS_SERVER="$$server" \
	$(PYTEST) -m oldest_server $(TESTS)

test-plain: .venv/dev.installed ## Run the router's and delivery's tests without compiled code
	FISSILE_COMPILED=false $(PYTEST) tests/calls tests/proxy tests/delivery $(TESTS)

test-kind: .venv/dev.installed images ## Run the Kubernetes tests on kind, with the real images
	.ci/test-on-kind $(IMAGES:%=$(IMAGE_PREFIX)/%:$(TAG))

test-node: .venv/dev.installed ## Run the real images on a kubelet and on Docker, in qemu; needs root
	.ci/install-kubernetes
	$(VENV) pytest --timeout 0 --verbose --durations 0 -rfE $(or $(TESTS),tests/real_node)

images: ## Build the container images, as IMAGE_PREFIX/NAME:TAG
	set -e; for image in $(IMAGES); do \
		$(ENGINE) build --file deploy/images/$$image.Containerfile --tag $(IMAGE_PREFIX)/$$image:$(TAG) \
			--build-arg PLATFORM=$(IMAGE_PREFIX)/fissile:$(TAG) .; \
	done

check: .venv/dev.installed ## Check style, types, layers and import cycles
	$(VENV) ruff check
	$(VENV) ruff format --check
	$(VENV) mypy --strict
	.venv/bin/lint-imports
	$(VENV) tests.support.import_cycles

bench: .venv/dev.installed compile ## Run the benchmarks, or those in PARTS; needs go, wrk and libev-dev
	@$(PIP) bjoern
	$(VENV) benchmarks $(PARTS)

generate: .venv/dev.installed ## Write the references and the CRDs from the code
	$(VENV) fissile.cli.reference docs/reference/cli.md
	$(VENV) tests.docs.test_events
	$(VENV) tests.docs.test_settings
	$(VENV) fissile.components.controller.kubernetes.crds deploy/charts/fissile/crds \
		deploy/crds-merged-lists

lock: $(filter .venv/%,$(UV)) ## Update requirements/ after a change to pyproject.toml
	$(LOCK) pyproject.toml requirements/build.in --extra dev --output-file requirements/dev.txt
	$(LOCK) pyproject.toml requirements/build.in --constraints requirements/dev.txt \
		--output-file requirements/run.txt
	$(IMAGE_LOCK) pyproject.toml $(EXTRAS:%=--extra %) --output-file requirements/images/fissile.txt
	set -e; for wanted in requirements/images/*.in; do \
		$(IMAGE_LOCK) $$wanted --output-file $${wanted%.in}.txt; \
	done

# The lock files are complete. An old pip that resolves them again takes newer releases for extras.
.venv/%.installed: requirements/%.txt pyproject.toml | .venv/bin/pip
	@echo "Installing requirements/$*.txt into .venv"
	@$(PIP) --no-deps --require-hashes --requirement requirements/$*.txt
	@PYTHONWARNINGS=ignore $(PIP) --no-deps --no-build-isolation --editable .
	@touch .venv/run.installed $@

.venv/bin/uv: | .venv/bin/pip
	$(PIP) uv

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Fissile needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
