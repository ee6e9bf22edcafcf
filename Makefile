PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install demo lint check test lock clean

install: .venv/.installed

demo: install
	$(BIN)/gridtide demo $(if $(shell test -t 0 && echo terminal),,--no-serve)

lint: .venv/.test-tools
	$(BIN)/python tools/write_stub.py
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All that needs no server.
check: lint
	$(PYTEST) --no-servers -r fE

test: lint
	testbed/services/install
	$(PYTEST)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gridtide needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.test-tools: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@ .venv/.installed

# Pin every dependency at its newest version that suits all supported Pythons.
lock: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --extra test \
		--no-annotate --no-header pyproject.toml --output-file constraints.txt

clean:
	rm -rf .venv dist gridtide-demo
