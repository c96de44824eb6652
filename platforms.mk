# Checks of the platforms and wheels that `.ci/run` does not reach, all from Linux x86-64. CONTRIBUTING.md has what each
# needs. TESTS selects tests, and LAUNCHER goes before GCC and Clang, as ccache does. Zig has its own cache.
# The tests that compile C or C++ would use this machine's compiler, not the platform's.
PLATFORM_TESTS = $(or $(TESTS),tests) --ignore tests/native --ignore tests/capi $(PYTEST_ARGS)
# Emulation is too slow for the suite's time limit.
EMULATED_TESTS = --timeout 1800 $(PLATFORM_TESTS)

TOOLS := $(CURDIR)/build/tools/bin
ZIG = $(TOOLS)/python -m ziglang c++ -target
ARM_ROOT ?= /usr/aarch64-linux-gnu

.PHONY: test-wheel test-free-threaded test-like-macos test-windows test-aarch64 link-macos cross-compile test-hosts
.PHONY: cross-compile-library
.PRECIOUS: build/%/python.stamp build/%/packages.stamp

# The wheel is built from the sdist. Both installations run the demo outside the clone, and the second is of HEAD.
test-wheel: export CXX := $(strip $(LAUNCHER) $(CXX))
test-wheel: build/tools/installed
	rm -rf dist wheelhouse
	$(TOOLS)/uv build --quiet --python $(TOOLS)/python
	PATH="$(TOOLS):$$PATH" auditwheel repair --wheel-dir wheelhouse dist/*.whl
	$(TOOLS)/abi3audit --strict --summary wheelhouse/*.whl
	set -e; for source in "$(CURDIR)"/wheelhouse/*.whl "git+file://$(CURDIR)@$$(git rev-parse HEAD)"; do ( \
		cd "$$(mktemp -d)"; trap 'rm -rf "$$PWD"' EXIT; cp "$(CURDIR)/examples/demo.py" .; \
		$(TOOLS)/python -m venv --without-pip env; \
		$(TOOLS)/python -m pip --python env/bin/python install --quiet --no-compile "$$source"; \
		env/bin/python -I demo.py; env/bin/widemargin --version ); \
	done

test-free-threaded test-like-macos: test-%: build/%/packages.stamp build/%/built
	build/$*/python/bin/python -m pytest $(PLATFORM_TESTS)

# Python runs on Microsoft's C runtime, not Wine's. Wine's WMI crashes it, and so does a file as a standard stream.
test-windows: export WINEPREFIX = $(CURDIR)/build/win-64/wine
test-windows: export WINEDEBUG = -all
test-windows: export WINEDLLOVERRIDES = ucrtbase=n,b;mscoree,mshtml,wbemprox=
test-windows: build/win-64/packages.stamp build/win-64/built build/win-64/python/bcryptprimitives.dll
	wine winecfg -v win10
	bash -o pipefail -c ': | wine build/win-64/python/python.exe -m pytest "$$@" 2>&1 | cat' - $(EMULATED_TESTS)

# QEMU ignores RLIMIT_AS, so memory cannot be made to run out.
test-aarch64: build/linux-aarch64/packages.stamp build/linux-aarch64/built build/linux-aarch64/python/bin/emulated
	$(lastword $^) -m pytest $(EMULATED_TESTS) --deselect tests/qp/test_running.py::test_running_out_of_memory

# A Dask cluster across network namespaces, which the tests make and delete. Needs root.
test-hosts: .venv/built .venv-ecosystem/installed
	PYTHONPATH="$(CURDIR)/src" .venv-ecosystem/bin/python -m pytest tests/ecosystem/across_hosts.py -rP $(PYTEST_ARGS)

link-macos: build/osx-arm64/built build/osx-64/built

cross-compile: build/linux-aarch64/built build/win-64/built link-macos

cross-compile-library: $(addprefix library-for-,x86_64-windows-gnu aarch64-macos.11.0)
library-for-%: build/tools/installed
	$(MAKE) library CXX="$(ZIG) $*" LIBRARY_TARGET=$* LIBRARY_BUILD=build/library-$*

# Each folder of build/ has a Python from conda-forge, the tests' packages, and widemargin. These are the defaults.
CONDA_PLATFORM = $*
CONDA_PYTHON = python=3.13
TEST_GROUP = test
PYTHON_HOME = build/$*/python
VERSION = $(lastword $(subst =, ,$(CONDA_PYTHON)))
SITE = $(PYTHON_HOME)/lib/python$(VERSION)$(ABI)/site-packages
HEADERS = $(PYTHON_HOME)/include/python$(VERSION)$(ABI)
WHEELS = --python $(PYTHON_HOME)/bin/python
BUILD_PYTHON = $(TOOLS)/python

build/free-threaded/%: CONDA_PLATFORM = linux-64
build/free-threaded/%: CONDA_PYTHON = python-freethreading=3.14
build/free-threaded/%: ABI = t
build/free-threaded/%: TEST_GROUP = free-threaded
build/free-threaded/%: COMPILER = $(LAUNCHER) $(CXX)
build/free-threaded/%: BUILD_PYTHON = $(TOOLS)/uv run --quiet --no-project $(WHEELS) --with setuptools,Cython python

# What Linux can share with Apple silicon: Clang, libc++, and a long double of 64 bits.
build/like-macos/%: CONDA_PLATFORM = linux-64
build/like-macos/%: COMPILER = $(LAUNCHER) clang++ -stdlib=libc++ -mlong-double-64

build/win-64/%: SITE = $(PYTHON_HOME)/Lib/site-packages
build/win-64/%: HEADERS = $(PYTHON_HOME)/include
build/win-64/%: WHEELS = --python-version $(VERSION) --python-platform x86_64-pc-windows-msvc
build/win-64/%: COMPILER = $(ZIG) x86_64-windows-gnu
build/win-64/%: LIBPYTHON = $(PYTHON_HOME)/libs/python3.lib
build/win-64/%: RENAME = for file in $(SITE)/widemargin/_native/*.so; do mv $$file $${file%.abi3.so}.pyd; done

build/linux-aarch64/%: WHEELS = --python-version $(VERSION) --python-platform aarch64-manylinux_2_28
build/linux-aarch64/%: COMPILER = $(LAUNCHER) aarch64-linux-gnu-g++

# Linked against Python's library, so that any other missing symbol is an error.
build/osx-%: LIBPYTHON = $(PYTHON_HOME)/lib/libpython$(VERSION).dylib
build/osx-arm64/%: COMPILER = $(ZIG) aarch64-macos.11.0
build/osx-64/%: COMPILER = $(ZIG) x86_64-macos.10.15

build/tools/installed: build/tools/pyvenv.stamp pyproject.toml
	$(TOOLS)/python -m pip install --quiet --no-compile --group platforms
	@touch $@

build/%/python.stamp:
	CONDA_OVERRIDE_OSX=11.0 micromamba create --quiet --yes --prefix "$(CURDIR)/$(PYTHON_HOME)" \
		--platform $(CONDA_PLATFORM) --channel conda-forge $(CONDA_PYTHON)
	@touch $@

build/%/packages.stamp: build/%/python.stamp build/tools/installed
	$(TOOLS)/uv pip install --quiet --target $(SITE) $(WHEELS) --only-binary :all: -r pyproject.toml --group $(TEST_GROUP)
	@touch $@

# setup.py reads the processor and the system from the platform's name, but passes its Linux flags to the compiler.
build/%/built: build/%/python.stamp build/tools/installed $(SOURCES)
	_PYTHON_HOST_PLATFORM=$(CONDA_PLATFORM:%-64=%-x86_64) CXX="$(COMPILER)" CXXFLAGS="-DNDEBUG -I$(HEADERS)" \
		LDCXXSHARED="$(COMPILER) -shared $(LIBPYTHON)" \
		$(BUILD_PYTHON) setup.py --quiet build --build-temp $(@D)/objects --build-lib $(@D)/lib
	mkdir -p $(SITE) && rm -rf $(SITE)/widemargin && cp -R $(@D)/lib/widemargin $(SITE)
	$(RENAME)
	@touch $@

# Clarabel and Polars take random bytes from this library, which Wine 8 lacks. It has the function by an older name.
build/win-64/python/bcryptprimitives.dll: build/win-64/python.stamp | build/tools/installed
	echo 'char SystemFunction036(void*, int); int ProcessPrng(void* to, int size) { return SystemFunction036(to, size); }' \
		> build/win-64/random.c
	$(TOOLS)/python -m ziglang cc -target x86_64-windows-gnu -shared build/win-64/random.c -ladvapi32 -o $@

# Python takes this script for its own executable, so the processes that it starts are emulated too.
build/linux-aarch64/python/bin/emulated: build/linux-aarch64/python.stamp
	printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L $(ARM_ROOT) -0 "$$0" "$${0%%/*}/python" "$$@"\n' > $@
	chmod +x $@
