# Every target sets up what it needs, in virtual environments inside this folder.
PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.13
PYTEST_ARGS ?=

BIN := .venv/bin
SANITIZED := build/sanitized/site
# Tests that are slow under the sanitizers, and reach no part of the core that the others miss.
UNSANITIZED := native cli plot test_documents.py interop/test_stock_suite.py
NATIVE := setup.py $(shell find csrc src -name '*.cpp' -o -name '*.h' -o -name '*.pyx' -o -name '*.pxd')
SOURCES := pyproject.toml $(NATIVE) $(shell find src -name '*.py')
CXX_FILES = $(shell find csrc tests -name '*.cpp' -o -name '*.h')
CYTHON_FILES = $(filter %.pyx %.pxd,$(NATIVE))

.PHONY: demo test test-ecosystem test-oldest test-newest test-sanitized lint format race bench clean
.PRECIOUS: %/pyvenv.stamp

demo: .venv/built
	$(BIN)/python examples/demo.py

test: .venv/built .venv/group-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

test-ecosystem: .venv/built .venv/group-test .venv/group-ecosystem
	$(BIN)/python -m pytest tests/ecosystem $(PYTEST_ARGS)

# One wheel at both ends of the supported range. Each end of scikit-learn's range needs its own Python.
test-oldest test-newest: test-%: .venv-%/built
	.venv-$*/bin/python -m pytest $(PYTEST_ARGS)

# Needs GCC. The C++ library is preloaded too, or the sanitizer cannot intercept exceptions. Python never frees all of
# its memory, so leaks go unreported. A report ends the process, so it must get past pytest's capture.
test-sanitized: $(SANITIZED)/built .venv/built .venv/group-test
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 PYTHONPATH="$(CURDIR)/$(SANITIZED)" \
	$(BIN)/python -m pytest --capture=sys -m 'not no_sanitizer' $(addprefix --ignore tests/,$(UNSANITIZED)) $(PYTEST_ARGS)

lint: .venv/built .venv/group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON_FILES)
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tests/native/check_layers.py

format: .venv/group-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@echo clang-format; $(BIN)/clang-format -i $(CXX_FILES)

race: .venv/built
	$(BIN)/python -m benchmarks.race

# Fails if HEAD is slower than BASE, or takes more memory or kernel values.
BASE ?= main
bench: .venv/group-bench
	$(BIN)/asv machine --yes
	$(BIN)/asv continuous --factor 1.25 --split --show-stderr $(ASV_ARGS) $(BASE) HEAD

clean:
	rm -rf .venv .venv-* .asv build dist src/*.egg-info src/widemargin/_native/*.so

%/pyvenv.stamp:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet 'pip>=25.1'
	@touch $@

.venv/built: .venv/pyvenv.stamp pyproject.toml $(NATIVE)
	@echo 'Compiling the core, which takes about a minute.'
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/group-%: .venv/pyvenv.stamp pyproject.toml
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

build/wheel/built: .venv/pyvenv.stamp $(SOURCES)
	rm -rf $(@D)
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir $(@D) .
	@touch $@

.venv-oldest/pyvenv.stamp: override PYTHON = $(OLDEST_PYTHON)
.venv-newest/pyvenv.stamp: override PYTHON = $(NEWEST_PYTHON)
.venv-oldest/built: PINS = --group oldest
.venv-oldest/built .venv-newest/built: %/built: %/pyvenv.stamp build/wheel/built
	$*/bin/python -m pip install --quiet --no-deps --force-reinstall build/wheel/*.whl
	$*/bin/python -m pip install --quiet --group test $(PINS) build/wheel/*.whl
	@touch $@

$(SANITIZED)/built: .venv/pyvenv.stamp $(SOURCES)
	WIDEMARGIN_SANITIZE=1 $(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(SANITIZED) .
	@touch $@
