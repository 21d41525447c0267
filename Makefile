PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# A server from conda-forge lands here. It comes last, so that one of your own is preferred.
export PATH := $(PATH):$(CURDIR)/.tools/bin

# Not in .tools, which conda wants for itself.
HOSTS := $(CURDIR)/.hosts
# A network of their own, with only loopback, so that the coding agents reach nothing but the scripted model.
OFFLINE := unshare --net $(if $(filter 0,$(shell id -u)),,--map-root-user)

.PHONY: demo test test-hosts test-installs lint bench server constraints

demo: $(VENV)/.product
	@sh scripts/install-redis.sh || echo "The demo goes on with an in-process store." >&2
	@$(BIN)/twiceshy demo $(ARGS)

# Four workers even on two cores, since many tests wait for a lease to end or a server to answer.
test: $(VENV)/.dev server
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# Runs the real coding agents against a scripted model. It needs Linux.
test-hosts: $(VENV)/.dev server $(HOSTS)/.installed
	PATH="$(HOSTS)/node/bin:$$PATH" TWICESHY_TEST_HOSTS="$(HOSTS)/node_modules/.bin" \
		$(OFFLINE) $(BIN)/pytest tests/hosts --numprocesses 2 $(ARGS)

# Installs twiceshy beside other packages, at its lowest versions and on the newest Python. It takes some minutes.
test-installs: $(VENV)/.dev server
	$(BIN)/pytest tests/installs/check_installs.py $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.product server
	$(BIN)/python benchmarks/speed.py $(ARGS)

server:
	@sh scripts/install-redis.sh

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf $(VENV)/pinning && $(PYTHON) -m venv $(VENV)/pinning
	$(VENV)/pinning/bin/pip install --quiet --editable ".[dev]"
	$(VENV)/pinning/bin/pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
	rm -rf $(VENV)/pinning

$(HOSTS)/.installed: tests/hosts/package.json
	@sh scripts/install-hosts.sh "$(HOSTS)"
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("twiceshy needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@echo "Making a virtual environment in $(VENV)" >&2
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing twiceshy into $(VENV)" >&2
	@$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing twiceshy, its test tools and the agent frameworks into $(VENV)" >&2
	@$(INSTALL) ".[dev]"
	@touch $@ $(VENV)/.product
