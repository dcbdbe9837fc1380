# SPDX-License-Identifier: MIT OR GPL-2.0
# Builds vmcg.ko.
#
#   make [KDIR=HEADERS] [OUT=FOLDER] [WERROR=1] [C=2]    C=2 also runs sparse
#   make install [INSTALL_MOD_PATH=ROOT]
#   make clean

ROOT := $(abspath ../..)
KDIR ?= /lib/modules/$(shell uname -r)/build
OUT ?= $(ROOT)/build-module
OBJECTS := $(abspath $(OUT))

# BTF needs the kernel's own image, which a package of headers lacks.
KBUILD := -C "$(KDIR)" M="$(OBJECTS)" VMCG_ROOT="$(ROOT)" CONFIG_DEBUG_INFO_BTF_MODULES=

.PHONY: modules install clean sources

modules: sources
	$(MAKE) $(KBUILD) modules

install: modules
	$(MAKE) $(KBUILD) modules_install
	install -D -m 644 -t "$(INSTALL_MOD_PATH)/etc/udev/rules.d" 60-vmcg.rules

clean: sources
	$(MAKE) $(KBUILD) clean

# Kbuild writes its objects beside the sources, so it is given a tree of links to them.
sources:
	@test -f "$(KDIR)/Makefile" || { \
		echo "vmcg: no kernel headers in $(KDIR). Install linux-headers-$$(uname -r), or set KDIR." >&2; \
		exit 1; }
	@mkdir -p "$(OBJECTS)"
	@cp -rsf "$(CURDIR)"/Kbuild "$(CURDIR)"/*.[ch] "$(CURDIR)/render" "$(CURDIR)/compute" \
		"$(ROOT)/guest-frontend/core" "$(OBJECTS)"
