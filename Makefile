# Every target sets up what it needs, in virtual environments inside this folder.
PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.13
PYTEST_ARGS ?=
# With QUICK=1, the runs under sanitizers and on other versions of the dependencies take a sample of each test's cases.
QUICK ?=

BIN := .venv/bin
# The tests of the solver; of every inner loop; of all that keeps native code busy; and of what a dependency's version
# can break.
SOLVER_TESTS := $(addprefix tests/,qp kernels svm/test_prediction.py)
LOOP_TESTS := $(addprefix tests/,qp kernels svm linear cluster compress test_subgradient.py base/test_input_forms.py \
	search/test_search_gram.py)
NATIVE_TESTS := tests/capi tests/cluster tests/native $(SOLVER_TESTS) $(addprefix tests/,libsvm svmutil base/test_input_forms.py model_file/test_file_fuzz.py \
	svm/test_multiclass.py svm/test_many_classes.py svm/test_warm_start.py test_subgradient.py linear/test_running_linear.py)
VERSION_TESTS := $(addprefix tests/,base svm interop search several model_file util)
NATIVE := setup.py $(shell find csrc src -name '*.cpp' -o -name '*.h' -o -name '*.pyx' -o -name '*.px[di]' -o -name '*.flags')
SOURCES := pyproject.toml $(NATIVE) $(shell find src -name '*.py')
CXX_FILES = $(shell find csrc tests -name '*.cpp' -o -name '*.[ch]')
CYTHON_FILES = $(filter %.pyx %.pxd %.pxi,$(NATIVE))

.PHONY: demo test test-ecosystem test-oldest test-newest test-instruction-sets test-avx2 test-baseline
.PHONY: test-sanitized test-threads lint format docs race bench clean
.PRECIOUS: %/pyvenv.stamp

demo: .venv/built
	$(BIN)/python examples/demo.py

test: .venv/built .venv/group-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# These have their own dependencies, and share the core that was compiled into src/. Each end of scikit-learn's range
# needs its own Python.
test-ecosystem: TESTS = tests/ecosystem
# LIBSVM's OpenMP threads would spin, which takes its tests past their time limit on a busy machine.
test-ecosystem: export OMP_WAIT_POLICY = passive
test-oldest test-newest: TESTS = $(VERSION_TESTS) $(if $(QUICK),--one-in=3)
test-ecosystem test-oldest test-newest: test-%: .venv/built .venv-%/installed
	PYTHONPATH="$(CURDIR)/src" .venv-$*/bin/python -m pytest $(TESTS) $(PYTEST_ARGS)

# `make test` runs on the CPU's widest instruction set. Each of these runs only if the CPU has it, and a wider one.
test-instruction-sets: test-avx2 test-baseline
test-avx2: TESTS = tests
test-baseline: TESTS = $(LOOP_TESTS)
test-avx2 test-baseline: test-%: .venv/built .venv/group-test
	narrower=$$($(BIN)/python -c 'from widemargin._native import _widemargin as w; print(*w.supported_instruction_sets()[:-1])') && \
	case " $$narrower " in *" $* "*) WIDEMARGIN_ISA=$* $(BIN)/python -m pytest $(TESTS) $(PYTEST_ARGS);; esac

# Needs GCC. The C++ library is preloaded too, or a sanitizer cannot intercept exceptions. A report ends the process, so
# it must get past pytest's capture.
sanitized_pytest = LD_PRELOAD="$$($(CXX) -print-file-name=$1.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	PYTHONPATH="$(CURDIR)/$(<D)" $(BIN)/python -m pytest --capture=sys --timeout=600 $(NATIVE_TESTS) \
	-m 'not no_sanitizer$(if $(QUICK), and not slow_with_sanitizer)' $(if $(QUICK),--one-in=8)

# Python never frees all of its memory, so leaks go unreported. Several Newton sets are slow here, so they get one case.
test-sanitized: build/address/site/built .venv/built .venv/group-test
	WIDEMARGIN_SANITIZE=address ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
		$(call sanitized_pytest,libasan) -k 'not (test_working_sets and Newton) or SVC' $(PYTEST_ARGS)

# The sanitizer cannot see how OpenBLAS synchronises, so that gets one thread. Slow tests get few cases. pandas
# must not load pyarrow, which holds more locks across a fork than the sanitizer can track.
SLOW_THREAD_TESTS := (partial_pricing and (SVR or sorted)) or (every_shard and not (shared and rows-2)) or \
	(test_working_sets and (SVR or csr or class)) or (test_remote_shards and SVR) or (tiny_cache and 1e-09)
test-threads: build/thread/site/built .venv/built .venv/group-test
	echo 'raise ImportError' > $(<D)/pyarrow.py
	WIDEMARGIN_SANITIZE=thread TSAN_OPTIONS=halt_on_error=1 OPENBLAS_NUM_THREADS=1 $(call sanitized_pytest,libtsan) \
		-k '(thread or ctrl_c) and not ($(SLOW_THREAD_TESTS))' $(PYTEST_ARGS)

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

# The pages are gathered in one folder, where Sphinx also puts what it generates. The recipes run as part of the build.
SITE_SOURCE := build/docs/source
docs: .venv/built .venv-ecosystem/installed .venv-ecosystem/group-docs
	rm -rf build/docs && mkdir -p $(SITE_SOURCE)
	cp -R docs/. README.md CONTRIBUTING.md CHANGELOG.md LICENSE $(SITE_SOURCE)
	cp benchmarks/README.md $(SITE_SOURCE)/benchmarks.md
	cp -R examples $(SITE_SOURCE)/scripts
	PYTHONPATH="$(CURDIR)/src" .venv-ecosystem/bin/python -m sphinx --quiet --fail-on-warning \
		--doctree-dir build/docs/doctrees $(SITE_SOURCE) build/docs/html
	@echo 'Open build/docs/html/index.html'

race: .venv/built
	$(BIN)/python -m benchmarks.race

# Fails if HEAD is slower than BASE, or takes more memory or kernel values.
BASE ?= main
bench: .venv/group-bench
	$(BIN)/asv machine --yes
	$(BIN)/asv continuous --factor 1.25 --split --show-stderr $(ASV_ARGS) $(BASE) HEAD

clean:
	rm -rf .venv .venv-* .asv build dist wheelhouse src/*.egg-info src/widemargin/_native/*.so src/widemargin/lib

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

.venv-ecosystem/group-docs: .venv-ecosystem/installed
	$(@D)/bin/python -m pip install --quiet --no-compile --group docs
	@touch $@

DEPENDENCIES = $(shell $(PYTHON) -c 'import shlex, tomllib; \
	print(shlex.join(tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]))')
.venv-oldest/pyvenv.stamp: override PYTHON = $(OLDEST_PYTHON)
.venv-newest/pyvenv.stamp: override PYTHON = $(NEWEST_PYTHON)
.venv-%/installed: .venv-%/pyvenv.stamp pyproject.toml
	$(@D)/bin/python -m pip install --quiet --no-compile --group test $(addprefix --group ,$(filter-out newest,$*)) $(DEPENDENCIES)
	@touch $@

# Installed from a wheel, so these also show that the wheel is whole.
build/%/site/built: .venv/pyvenv.stamp $(SOURCES)
	WIDEMARGIN_SANITIZE=$* $(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(@D) .
	@touch $@

include library.mk platforms.mk
