PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# A t is for a free-threaded build.
OTHER_PYTHONS ?= 3.13 3.14t
# What the tasks of the tests marked every_python import.
TASKS_IMPORT := django sentry-sdk
# Each of pytest's workers would otherwise collect the whole suite to find them.
EVERY_PYTHON = $(shell grep -rl --include='test_*.py' mark.every_python tests)
# Django 6 needs Python 3.12 or newer.
DJANGO_VENV := $(VENV)-python$(firstword $(OTHER_PYTHONS))

.PHONY: demo test pythons test-pythons test-django lint bench torture clean

demo: $(VENV)/.installed
	$(BIN)/python docs/examples/demo/demo.py $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 4 --dist loadgroup $(ARGS)

pythons: $(OTHER_PYTHONS:%=$(VENV)-python%/.installed) $(DJANGO_VENV)/.installed-tests

# Only the daemons run on the other Python. The tests that drive them stay on this one.
test-pythons: pythons $(VENV)/.installed-dev
	for version in $(OTHER_PYTHONS); do \
		TEST_PYTHON=$(abspath $(VENV))-python$$version/bin/python \
			$(BIN)/pytest -n 3 --dist loadgroup -m every_python $(or $(ARGS),$(EVERY_PYTHON)) || exit; \
	done

test-django: $(DJANGO_VENV)/.installed-tests
	$(DJANGO_VENV)/bin/pytest tests/django_tasks $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# The peers get a virtualenv of their own, with qdaemon installed in it as users would have it.
bench: $(VENV)-bench/.installed $(VENV)-bench-async/.installed $(VENV)-python3.14t/.installed
	$(VENV)-bench/bin/pip install --quiet --force-reinstall --no-deps .
	$(VENV)-bench/bin/python -m tests.bench $(ARGS)

torture: $(VENV)/.installed-dev
	$(BIN)/python -m tests.torture $(ARGS)

clean:
	rm -rf $(VENV) $(VENV)-bench* $(VENV)-python* build dist *.egg-info

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)-bench/.installed: pyproject.toml tests/bench/requirements.txt
	$(PYTHON) -m venv $(VENV)-bench
	$(VENV)-bench/bin/pip install --quiet --requirement tests/bench/requirements.txt .
	touch $@

$(VENV)-bench-async/.installed: tests/bench/requirements-async.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(VENV)-python%/.installed: pyproject.toml
	micromamba create --quiet --yes --channel conda-forge --prefix $(abspath $(@D)) pip \
		$(if $(filter %t,$*),python-freethreading,python)=$(*:t=)
	$(@D)/bin/pip install --quiet --root-user-action ignore --editable '.[postgres]' $(TASKS_IMPORT)
	touch $@

$(DJANGO_VENV)/.installed-tests: $(DJANGO_VENV)/.installed
	$(@D)/bin/pip install --quiet --root-user-action ignore gunicorn httpx pytest
	touch $@

include packaging/packages.mk
