# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# One message for an unsupported kernel or compiler, in place of pages of errors.

c2-kernel := $(shell expr $(VERSION) \* 1000 + $(PATCHLEVEL))
ifeq ($(shell expr $(c2-kernel) \< 6012),1)
$(error iw_c2 needs Linux 6.12 or later, and this is $(VERSION).$(PATCHLEVEL))
endif
ifeq ($(shell expr $(c2-kernel) \> 7003),1)
$(warning iw_c2 is known to build up to Linux 7.3, and this is $(VERSION).$(PATCHLEVEL))
endif

c2-options := CONFIG_PCI CONFIG_INET CONFIG_INFINIBAND_USER_ACCESS CONFIG_INFINIBAND_ADDR_TRANS \
	      CONFIG_GENERIC_ALLOCATOR CONFIG_PAGE_POOL
c2-missing := $(strip $(foreach option,$(c2-options),$(if $($(option)),,$(option))))
ifneq ($(c2-missing),)
$(error iw_c2 needs a kernel with $(c2-missing))
endif

# Clang calls itself GCC 4.
c2-gcc := $(shell echo __GNUC__ | $(CC) -x c++ -E -P - 2>/dev/null)
ifneq ($(shell expr 0$(c2-gcc) \>= 14),1)
$(error iw_c2 needs GCC 14 or later with its C++ compiler, and $(CC) is not that: \
	install g++ of the version that built the kernel)
endif
