PYTHON ?= python3
VENV := $(CURDIR)/.venv
COLLECTION := $(VENV)/collections/ansible_collections/gpuhold/k8s
UV_INSTALL := uv pip install --quiet --python "$(VENV)/bin/python" --constraints constraints.txt

export PATH := $(VENV)/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(VENV)/collections

.PHONY: help demo lab setup test test-unit test-integration lint clean

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/' | expand -t 20

demo: .venv/lab.ready ## Discover and hold GPUs on a throwaway cluster
	@PYTHONPATH=tests python -m lab demo

lab: .venv/lab.ready ## Keep that cluster up until Ctrl-C
	@PYTHONPATH=tests python -m lab up

setup: .venv/dev.ready ## Install the development tools into .venv

test: test-unit test-integration ## Run the tests

test-unit: setup ## Run the tests that need no cluster
	pytest -q tests/unit

test-integration: setup ## Run the tests on a real control plane
	pytest -q -n 2 --dist loadfile tests/integration

lint: setup ## Check style, types, layers and the Ansible content
	ruff check .
	ruff format --check .
	mypy -p gpuhold -p gpuhold_host
	mypy --explicit-package-bases plugins
	lint-imports
	ansible-lint --offline

clean: ## Remove the virtual environment and build results
	rm -rf .venv dist wheelhouse

.venv/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	@echo "Setting up .venv"
	@$(PYTHON) -m venv .venv
	@.venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	@mkdir -p "$(VENV)/collections/ansible_collections/gpuhold" && ln -sfn "$(CURDIR)" "$(COLLECTION)"

.venv/%.ready: pyproject.toml constraints.txt | .venv/bin/uv
	@$(UV_INSTALL) --editable . --group $*
	@touch $@
