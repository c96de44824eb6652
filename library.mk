# LIBSVM's C interface as shared libraries, built and installed without Python. docs/c-library.md describes them.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
LIBRARY_BUILD ?= build/library
LIBRARY_TARGET ?= $(shell $(CXX) -dumpmachine)

.PHONY: library install-library

target_is = $(strip $(foreach word,$1,$(findstring $(word),$(LIBRARY_TARGET))))
# The file of each major version, and how it is linked.
ifneq ($(call target_is,darwin macos),)
library_file = libsvm.$1.dylib
library_link = -dynamiclib -install_name @rpath/$(@F)
LIBRARY_ALIAS = libsvm.dylib
else ifneq ($(call target_is,mingw windows),)
library_file = libsvm-$1.dll
library_link = -shared
LIBRARY_ALIAS = libsvm.dll
else
library_file = libsvm.so.$1
library_link = -shared -Wl,-soname,$(@F),--version-script=csrc/capi/exports.map,--gc-sections
LIBRARY_ALIAS = libsvm.so
endif

WIDER_SOURCES := $(patsubst %.flags,%.cpp,$(wildcard csrc/simd/*.flags))
CORE_SOURCES := $(filter-out csrc/capi/% $(if $(call target_is,x86_64),,$(WIDER_SOURCES)),$(shell find csrc -name '*.cpp'))
CORE_OBJECTS := $(CORE_SOURCES:csrc/%.cpp=$(LIBRARY_BUILD)/%.o)
interface_objects = $(patsubst csrc/capi/%.cpp,$(LIBRARY_BUILD)/capi$1/%.o,$(wildcard csrc/capi/*.cpp))
LIBRARIES := $(foreach major,3 4,$(LIBRARY_BUILD)/$(call library_file,$(major)))
# A source with flags of its own has them in a file beside it. setup.py gives the reasons for all of them.
compile = mkdir -p $(@D) && $(CXX) -std=c++17 -Icsrc -fPIC -fvisibility=hidden -pthread -DNDEBUG -MMD \
	$(shell cat csrc/compiler.flags $(wildcard $(<:.cpp=.flags))) $(CXXFLAGS) -c $< -o $@

library: $(LIBRARIES)

install-library: $(LIBRARIES)
	mkdir -p "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(PREFIX)/include/libsvm"
	install -m 755 $^ "$(DESTDIR)$(LIBDIR)"
	ln -sf $(call library_file,4) "$(DESTDIR)$(LIBDIR)/$(LIBRARY_ALIAS)"
	install -m 644 csrc/capi/svm.h "$(DESTDIR)$(PREFIX)/include/libsvm"
	ln -sf libsvm/svm.h "$(DESTDIR)$(PREFIX)/include/svm.h"
	printf '%s\n' 'prefix=$(abspath $(PREFIX))' 'libdir=$(abspath $(LIBDIR))' 'includedir=$${prefix}/include' '' \
		'Name: libsvm' "Description: LIBSVM's interface to widemargin" 'Version: 3.37' \
		'Libs: -L$${libdir} -lsvm' 'Cflags: -I$${includedir}' > "$(DESTDIR)$(LIBDIR)/pkgconfig/libsvm.pc"

$(LIBRARY_BUILD)/$(call library_file,3): $(call interface_objects,3)
$(LIBRARY_BUILD)/$(call library_file,4): $(call interface_objects,4)
$(LIBRARIES): $(CORE_OBJECTS)
	@echo Linking $@; $(CXX) $(library_link) -pthread $(LDFLAGS) $^ -o $@

$(LIBRARY_BUILD)/capi3/%.o: csrc/capi/%.cpp csrc/compiler.flags
	@$(compile) -DWIDEMARGIN_BUILDS_LIBRARY -DLIBSVM_VERSION=324
$(LIBRARY_BUILD)/capi4/%.o: csrc/capi/%.cpp csrc/compiler.flags
	@$(compile) -DWIDEMARGIN_BUILDS_LIBRARY
$(LIBRARY_BUILD)/%.o: csrc/%.cpp csrc/compiler.flags
	@echo Compiling $<; $(compile)

-include $(patsubst %.o,%.d,$(CORE_OBJECTS) $(call interface_objects,3) $(call interface_objects,4))
