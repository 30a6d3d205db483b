PYTHON ?= python3
VENV := $(CURDIR)/.venv
COLLECTION := $(VENV)/collections/ansible_collections/gpuhold/k8s
UV_INSTALL := uv pip install --quiet --python "$(VENV)/bin/python" --constraints constraints.txt
GET_UV := install --quiet --disable-pip-version-check --constraint constraints.txt uv

# Without cached bytecode, every Ansible task compiles the Kubernetes client again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(VENV)/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(VENV)/collections

.PHONY: help demo lab setup test test-unit test-integration lint clean

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/' | expand -t 20

demo: .venv/lab.ready ## Discover and hold GPUs on a throwaway cluster
	@PYTHONPATH=tests exec python -m lab demo

lab: .venv/lab.ready ## Keep that cluster up until Ctrl-C
	@PYTHONPATH=tests exec python -m lab up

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
	@$(PYTHON) -m venv --without-pip .venv
	@# Debian splits ensurepip and pip into packages of their own. Either will do.
	@if .venv/bin/python -m ensurepip >/dev/null 2>&1; then .venv/bin/python -m pip $(GET_UV); \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then $(PYTHON) -m pip --python .venv/bin/python $(GET_UV); \
	else echo "This Python has neither ensurepip nor pip. Install python3-venv and try again." >&2; exit 1; fi
	@mkdir -p "$(VENV)/collections/ansible_collections/gpuhold" && ln -sfn "$(CURDIR)" "$(COLLECTION)"

.venv/%.ready: pyproject.toml constraints.txt | .venv/bin/uv
	@$(UV_INSTALL) --editable . --group $*
	@touch $@
