# Each target makes the environment that it needs. Requires Python 3.11+ and a C++ compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint docs benchmark references install

demo: install
	$(BIN)/mltool split sample_data/penguins.csv --stratify species -o demo
	$(BIN)/mltool train demo/train.csv -t species -o demo/model.json
	$(BIN)/mltool evaluate demo/model.json demo/test.csv --require 'accuracy>=0.9'
	$(BIN)/mltool predict demo/model.json demo/test.csv --probabilities | head -n 5

test: install $(VENV)/.extra-test
	$(BIN)/pytest -n auto --dist loadgroup $(ARGS)

lint: install $(VENV)/.extra-lint $(VENV)/.extra-docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build

docs: $(VENV)/.extra-docs
	$(BIN)/mkdocs serve

benchmark: install $(VENV)/.extra-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

references: install
	$(BIN)/python -m docs.generator

# pip finishes before the kernels compile, since Pythran imports SciPy if it finds it.
install: $(VENV)/.dependencies
	@$(MAKE) --no-print-directory --silent --jobs 2 $(VENV)/.installed

$(BIN)/python:
	@echo "Installing mltool into $(VENV). The first time takes a minute or so."
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.dependencies: pyproject.toml | $(BIN)/python
	@echo "Installing the build tools and the dependencies"
	@$(BIN)/python -c 'import tomllib; listed = tomllib.load(open("pyproject.toml", "rb")); \
		print(*listed["build-system"]["requires"], *listed["project"]["dependencies"], sep="\n")' > $@.txt
	@$(PIP_INSTALL) --no-compile --requirement $@.txt
	@touch $@

# pip would byte-compile the libraries' own tests too. As with pip, a file that does not compile is no error.
$(VENV)/.bytecode: pyproject.toml
	@$(BIN)/python -m compileall -qq -x '/(tests|pythran|setuptools)/' $(VENV)/lib mltool || true
	@touch $@

$(VENV)/.kernels: setup.py $(wildcard mltool/kernels/*.py)
	@echo "Compiling the kernels"
	@$(BIN)/python setup.py --quiet build_ext --inplace
	@touch $@

$(VENV)/.installed: pyproject.toml | $(VENV)/.kernels $(VENV)/.bytecode
	@$(PIP_INSTALL) --no-build-isolation --no-deps --editable .
	@touch $@

$(VENV)/.extra-%: pyproject.toml | install
	$(PIP_INSTALL) 'pip>=25.1'
	$(PIP_INSTALL) --group $*
	touch $@
