# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

KDIR ?= /lib/modules/$(shell uname -r)/build
RELEASE = $(shell sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' '$(KDIR)/include/generated/utsrelease.h')
MODULE_DIR = $(CURDIR)/build/modules/$(RELEASE)

.PHONY: modules clean

# kbuild writes beside the sources, so give it a tree of links to them.
modules:
	@test -f '$(KDIR)/Makefile' || { echo "No kernel headers in $(KDIR):" \
		"install linux-headers-$$(uname -r), or set KDIR." >&2; exit 1; }
	@mkdir -p '$(MODULE_DIR)'
	@find '$(MODULE_DIR)' -xtype l -delete
	@cp -rsf '$(CURDIR)/Kbuild' '$(CURDIR)/include' '$(CURDIR)/drivers' '$(MODULE_DIR)'
	$(MAKE) -C '$(KDIR)' M='$(MODULE_DIR)' modules

clean:
	tools/c2lab down
	rm -rf build
