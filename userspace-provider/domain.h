/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Protection, parent and thread domains, and the address handles in them.
#pragma once

#include "findings/census.h"

namespace c2::provider {

struct ThreadDomain : VerbsObject<ThreadDomain, ibv_td>, Referenced {};

// A parent domain is a PD too: it has the kernel handle of the one that it is built on.
struct Domain : VerbsObject<Domain, ibv_pd>, Referenced {
	Reference<Domain> protection;
	Reference<ThreadDomain> thread;
	ibv_parent_domain_init_attr allocator{};
	Census::Entry counted;
};

struct AddressHandle : VerbsObject<AddressHandle, ibv_ah> {
	u32 number = 0; // the adapter's
	Census::Entry counted;
};

} // namespace c2::provider
