PYTHON ?= python3
VENV := $(CURDIR)/.venv
COLLECTION := $(VENV)/collections/ansible_collections/gpuhold/k8s
UV_INSTALL := uv pip install --quiet --python "$(VENV)/bin/python" --constraints constraints.txt
BUILD_WHEEL := uv build --quiet --wheel --no-create-gitignore --build-constraints constraints.txt --out-dir
PIP_QUIET := --quiet --disable-pip-version-check
GET_UV := install $(PIP_QUIET) --constraint constraints.txt uv

# Without cached bytecode, every Ansible task compiles the Kubernetes client again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(VENV)/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(VENV)/collections

.PHONY: help demo lab setup test test-unit test-integration test-slow test-node test-host bench chaos soak mutate lint dist wheelhouse clean

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/' | expand -t 20

demo: .venv/lab.ready ## Find, reserve, resell and bill GPUs on a throwaway cluster
	@PYTHONPATH=tests exec python -m lab demo

lab: .venv/lab.ready ## Keep that cluster up until Ctrl-C
	@PYTHONPATH=tests exec python -m lab up

setup: .venv/dev.ready ## Install the development tools into .venv

test: test-unit test-integration ## Run the tests

test-unit: setup ## Run the tests that need no cluster
	pytest -q -n 2 --dist worksteal tests/unit

test-integration: setup ## Run the tests on a real control plane
	pytest -q -n 3 --dist loadfile --no-loadscope-reorder -m "not slow" tests/integration

test-slow: setup ## Run the control plane's tests that take too long for CI
	pytest -q -n 2 --dist loadfile -m slow tests/integration

test-node: setup wheelhouse ## Run the tests on a real kubelet with real containers (needs root)
	PYTHONPATH=tests python -m node pytest -q tests/node $(ARGS)

test-host: setup wheelhouse ## Onboard an emulated server with a real kernel (root, qemu; not in CI)
	pytest -q tests/host

bench: setup ## Measure speed and memory; pass options in ARGS
	@PYTHONPATH=tests exec python -m bench $(ARGS)

chaos: setup ## Break things at random and check every promise; pass options in ARGS
	@PYTHONPATH=tests exec python -m chaos $(ARGS)

soak: setup ## Drive the rules through a million seeded steps with faults; pass options in ARGS
	@PYTHONPATH=tests exec python -m soak $(ARGS)

mutate: .venv/mutate.ready ## Check that the unit tests notice small changes to the rules; pass options in ARGS
	@PYTHONPATH=tests exec python -m mutate $(ARGS)

lint: setup ## Check style, types, layers and the Ansible content
	ruff check .
	ruff format --check .
	mypy -p gpuhold -p gpuhold_host
	mypy --explicit-package-bases plugins
	lint-imports
	ansible-lint --offline
	@# On a copy, because it would follow .venv's link back to the checkout.
	rm -rf .venv/source && mkdir .venv/source && cp -R galaxy.yml meta plugins roles .venv/source
	antsibull-docs lint-collection-docs --plugin-docs .venv/source

# From the tracked files only: ansible-galaxy would pack any inventory or key that lies in the checkout.
dist: .venv/lab.ready ## Build the collection's tarball and the wheel into dist/
	rm -rf dist && mkdir -p dist/source
	git ls-files -z >dist/files
	tar -c -f - --null -T dist/files | tar -x -f - -C dist/source
	ansible-galaxy collection build dist/source --output-path dist
	$(BUILD_WHEEL) dist dist/source
	rm -r dist/source dist/files

# For another Python or processor: PIP_FLAGS='--python-version 3.12 --platform manylinux_2_28_aarch64'.
wheelhouse: .venv/bin/uv ## Collect our wheel and all it needs in wheelhouse/, for offline installs
	rm -rf wheelhouse
	$(BUILD_WHEEL) wheelhouse
	$(UV_INSTALL) pip
	python -m pip download $(PIP_QUIET) --constraint constraints.txt --only-binary :all: $(PIP_FLAGS) \
		--dest wheelhouse wheelhouse/gpuhold-*.whl hatchling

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
