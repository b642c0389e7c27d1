/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Where the kernels that c2 builds for differ. The Kbuild file looks what they have. */
#ifndef C2_COMPAT_H
#define C2_COMPAT_H

#include <linux/netdevice.h>

/* The block iterator moved out of ib_verbs.h, within 6.12's stable series too. */
#ifdef C2_HAVE_RDMA_ITER
#include <rdma/iter.h>
#endif

/* Renamed within that series as well. */
static inline void c2_pin_to_namespace(struct net_device *netdev)
{
#ifdef C2_HAVE_NETNS_IMMUTABLE
	netdev->netns_immutable = true;
#else
	netdev->netns_local = true;
#endif
}

#endif
