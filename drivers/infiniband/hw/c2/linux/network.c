// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Passes on the changes to the RDMA interface's addresses and routes. Most notifiers cannot sleep,
 * so the changes are queued.
 */
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/fib_notifier.h>
#include <net/ip6_fib.h>
#include <net/ip_fib.h>
#include <net/nexthop.h>

#include "c2.h"

struct c2_queued_change {
	struct list_head link;
	struct c2_network_change change;
};

static int queue_change(struct c2_host *host, const struct c2_network_change *change)
{
	struct c2_queued_change *queued = kmalloc(sizeof(*queued), GFP_ATOMIC);

	if (!queued) {
		c2_warn(host, "no memory to tell the adapter of a changed address or route");
		return NOTIFY_DONE;
	}
	queued->change = *change;
	spin_lock_bh(&host->change_lock);
	list_add_tail(&queued->link, &host->changes);
	spin_unlock_bh(&host->change_lock);
	queue_work(host->workqueue, &host->change_work);
	return NOTIFY_DONE;
}

void c2_apply_network_changes(struct c2_host *host)
{
	struct c2_queued_change *queued;
	LIST_HEAD(changes);

	mutex_lock(&host->apply_lock);
	spin_lock_bh(&host->change_lock);
	list_splice_init(&host->changes, &changes);
	spin_unlock_bh(&host->change_lock);
	while ((queued = list_first_entry_or_null(&changes, struct c2_queued_change, link))) {
		c2_network_apply(host->adapter, &queued->change);
		list_del(&queued->link);
		kfree(queued);
	}
	mutex_unlock(&host->apply_lock);
}

static void apply_work(struct work_struct *work)
{
	c2_apply_network_changes(container_of(work, struct c2_host, change_work));
}

static void set_ipv4(u8 *address, __be32 ipv4)
{
	struct in6_addr mapped;

	ipv6_addr_set_v4mapped(ipv4, &mapped);
	memcpy(address, &mapped, sizeof(mapped));
}

static int ipv4_changed(struct notifier_block *notifier, unsigned long event, void *data)
{
	struct c2_host *host = container_of(notifier, struct c2_host, ipv4_notifier);
	const struct in_ifaddr *address = data;
	struct c2_network_change change = {C2_CHANGE_ADDRESS, event == NETDEV_UP,
					   address->ifa_prefixlen};

	if (address->ifa_dev->dev != host->rdma_netdev)
		return NOTIFY_DONE;
	set_ipv4(change.address, address->ifa_local);
	return queue_change(host, &change);
}

static int ipv6_changed(struct notifier_block *notifier, unsigned long event, void *data)
{
	struct c2_host *host = container_of(notifier, struct c2_host, ipv6_notifier);
	const struct inet6_ifaddr *address = data;
	struct c2_network_change change = {C2_CHANGE_ADDRESS, event == NETDEV_UP,
					   address->prefix_len};

	if (address->idev->dev != host->rdma_netdev)
		return NOTIFY_DONE;
	memcpy(change.address, &address->addr, sizeof(change.address));
	return queue_change(host, &change);
}

static void read_first_hop(struct c2_host *host, const struct fib_nh_common *hop,
			   struct c2_route *route)
{
	route->on_rdma_interface = hop->nhc_dev == host->rdma_netdev;
	if (hop->nhc_gw_family == AF_INET)
		set_ipv4(route->gateway, hop->nhc_gw.ipv4);
	else if (hop->nhc_gw_family == AF_INET6)
		memcpy(route->gateway, &hop->nhc_gw.ipv6, sizeof(route->gateway));
}

/* The reader of each family returns the route's first hop, if it has one. */
static const struct fib_nh_common *read_ipv4_route(const struct fib_entry_notifier_info *entry,
						   struct c2_route *route)
{
	route->in_main_table = entry->tb_id == RT_TABLE_MAIN;
	route->unicast = entry->type == RTN_UNICAST;
	route->prefix_length = entry->dst_len;
	set_ipv4(route->destination, htonl(entry->dst));
	return fib_info_nhc(entry->fi, 0);
}

static const struct fib_nh_common *read_ipv6_route(struct fib6_info *entry, struct c2_route *route)
{
	route->in_main_table = entry->fib6_table->tb6_id == RT6_TABLE_MAIN;
	route->unicast = entry->fib6_type == RTN_UNICAST;
	route->prefix_length = entry->fib6_dst.plen;
	memcpy(route->destination, &entry->fib6_dst.addr, sizeof(route->destination));
	return entry->nh ? nexthop_fib_nhc(entry->nh, 0) : &entry->fib6_nh->nh_common;
}

static int route_changed(struct notifier_block *notifier, unsigned long event, void *data)
{
	struct c2_host *host = container_of(notifier, struct c2_host, route_notifier);
	struct c2_route route = {.deleted = event == FIB_EVENT_ENTRY_DEL};
	struct fib_notifier_info *info = data;
	const struct fib_nh_common *hop = NULL;
	struct c2_network_change change;

	if (event != FIB_EVENT_ENTRY_REPLACE && event != FIB_EVENT_ENTRY_DEL)
		return NOTIFY_DONE;

	rcu_read_lock();
	if (info->family == AF_INET)
		hop = read_ipv4_route(container_of(info, struct fib_entry_notifier_info, info),
				      &route);
	else if (info->family == AF_INET6)
		hop = read_ipv6_route(container_of(info, struct fib6_entry_notifier_info, info)->rt,
				      &route);
	if (hop) {
		read_first_hop(host, hop, &route);
		if (c2_network_route_change(&route, &change))
			queue_change(host, &change);
	}
	rcu_read_unlock();
	return NOTIFY_DONE;
}

/*
 * The notifiers report only changes. An address that is queued twice does no harm. A tentative one
 * counts, since it is reported when it is added and not again when it has proved unique.
 */
static void queue_addresses(struct c2_host *host)
{
	struct inet6_ifaddr *address6;
	struct in_ifaddr *address4;
	struct inet6_dev *ipv6;
	struct in_device *ipv4;

	rtnl_lock();
	ipv4 = __in_dev_get_rtnl(host->rdma_netdev);
	if (ipv4)
		in_dev_for_each_ifa_rtnl(address4, ipv4)
			ipv4_changed(&host->ipv4_notifier, NETDEV_UP, address4);
	ipv6 = __in6_dev_get(host->rdma_netdev);
	if (ipv6) {
		read_lock_bh(&ipv6->lock);
		list_for_each_entry(address6, &ipv6->addr_list, if_list)
			if (!(address6->flags & IFA_F_DADFAILED))
				ipv6_changed(&host->ipv6_notifier, NETDEV_UP, address6);
		read_unlock_bh(&ipv6->lock);
	}
	rtnl_unlock();
}

void c2_init_network(struct c2_host *host)
{
	INIT_WORK(&host->change_work, apply_work);
	INIT_LIST_HEAD(&host->changes);
	spin_lock_init(&host->change_lock);
	mutex_init(&host->apply_lock);
	host->ipv4_notifier.notifier_call = ipv4_changed;
	host->ipv6_notifier.notifier_call = ipv6_changed;
	host->route_notifier.notifier_call = route_changed;
}

int c2_follow_network(struct c2_host *host)
{
	int err = register_inetaddr_notifier(&host->ipv4_notifier);

	if (!err)
		err = register_inet6addr_notifier(&host->ipv6_notifier);
	if (err)
		return err;
	queue_addresses(host);
	err = register_fib_notifier(dev_net(host->rdma_netdev), &host->route_notifier, NULL, NULL);
	c2_apply_network_changes(host);
	return err;
}

/* Unregistering a notifier that was never registered does no harm. */
void c2_unfollow_network(struct c2_host *host)
{
	unregister_fib_notifier(dev_net(host->rdma_netdev), &host->route_notifier);
	unregister_inet6addr_notifier(&host->ipv6_notifier);
	unregister_inetaddr_notifier(&host->ipv4_notifier);
	flush_work(&host->change_work);
}
