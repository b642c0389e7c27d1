// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The Ethernet interface, and the one that holds a classic adapter's RDMA addresses. */
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/inetdevice.h>
#include <net/netdev_queues.h>

#include "c2.h"

#define TRANSMIT_TIMEOUT (6 * HZ)

static struct c2_host *host_of(struct net_device *netdev)
{
	return *(struct c2_host **)netdev_priv(netdev);
}

int c2_packet_alloc(struct c2_host *host, u32 size, u32 header, struct c2_packet *packet)
{
	struct sk_buff *skb = __netdev_alloc_skb_ip_align(
		host->ethernet, size, (in_task() ? GFP_KERNEL : GFP_ATOMIC) | __GFP_NOWARN);
	dma_addr_t bus;

	if (!skb)
		return -ENOMEM;
	memset(skb->data, 0, header);
	bus = dma_map_single(&host->pci->dev, skb->data, size, DMA_BIDIRECTIONAL);
	if (dma_mapping_error(&host->pci->dev, bus)) {
		dev_kfree_skb_any(skb);
		return -ENOMEM;
	}
	*packet = (struct c2_packet){skb, skb->data, bus, size};
	return 0;
}

void c2_packet_borrow(struct c2_host *host, const struct c2_packet *packet, u32 header)
{
	dma_sync_single_for_cpu(&host->pci->dev, packet->bus, header, DMA_BIDIRECTIONAL);
}

void c2_packet_return(struct c2_host *host, const struct c2_packet *packet, u32 header)
{
	dma_sync_single_for_device(&host->pci->dev, packet->bus, header, DMA_BIDIRECTIONAL);
}

void c2_packet_deliver(struct c2_host *host, const struct c2_packet *packet, u32 offset, u32 length)
{
	struct sk_buff *skb = packet->handle;

	dma_unmap_single(&host->pci->dev, packet->bus, packet->size, DMA_BIDIRECTIONAL);
	skb_reserve(skb, offset);
	skb_put(skb, length);
	skb->protocol = eth_type_trans(skb, host->ethernet);
	dev_sw_netstats_rx_add(host->ethernet, length);
	napi_gro_receive(&host->napi, skb);
}

void c2_packet_free(struct c2_host *host, const struct c2_packet *packet)
{
	dma_unmap_single(&host->pci->dev, packet->bus, packet->size, DMA_BIDIRECTIONAL);
	dev_kfree_skb_any(packet->handle);
}

void c2_packet_sent(struct c2_host *host, const struct c2_packet *packet)
{
	dma_unmap_single(&host->pci->dev, packet->bus, packet->size, DMA_TO_DEVICE);
	dev_consume_skb_any(packet->handle);
}

void c2_packet_dropped(struct c2_host *host)
{
	dev_core_stats_rx_dropped_inc(host->ethernet);
}

void c2_schedule_poll(struct c2_host *host)
{
	napi_schedule(&host->napi);
}

void c2_notify_link(struct c2_host *host, bool up)
{
	if (up)
		netif_carrier_on(host->ethernet);
	else
		netif_carrier_off(host->ethernet);
	c2_port_changed(host);
}

static int c2_poll(struct napi_struct *napi, int budget)
{
	struct c2_host *host = container_of(napi, struct c2_host, napi);
	int received = c2_ethernet_poll(host->adapter, budget);

	/* Pairs with the barrier after the queue is stopped. */
	smp_mb();
	if (netif_queue_stopped(host->ethernet) && c2_ethernet_has_room(host->adapter))
		netif_wake_queue(host->ethernet);
	if (received < budget)
		napi_complete_done(napi, received);
	return received;
}

static netdev_tx_t c2_transmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct c2_host *host = host_of(netdev);
	struct c2_packet packet = {skb, skb->data, 0, skb->len};

	packet.bus = dma_map_single(&host->pci->dev, skb->data, skb->len, DMA_TO_DEVICE);
	if (dma_mapping_error(&host->pci->dev, packet.bus)) {
		dev_core_stats_tx_dropped_inc(netdev);
		dev_kfree_skb_any(skb);
		return NETDEV_TX_OK;
	}
	dev_sw_netstats_tx_add(netdev, 1, skb->len);
	skb_tx_timestamp(skb);
	c2_ethernet_transmit(host->adapter, &packet);
	netif_txq_maybe_stop(netdev_get_tx_queue(netdev, 0), c2_ethernet_has_room(host->adapter), 1,
			     1);
	return NETDEV_TX_OK;
}

static int c2_open(struct net_device *netdev)
{
	struct c2_host *host = host_of(netdev);
	int err = c2_network_set_mtu(host->adapter, netdev->mtu)
			  ?: c2_ethernet_open(host->adapter, netdev->mtu);

	if (err)
		return err;
	host->ethernet_open = true;
	napi_enable(&host->napi);
	netif_start_queue(netdev);
	/* A frame may have come while NAPI was off. */
	local_bh_disable();
	napi_schedule(&host->napi);
	local_bh_enable();
	if (host->rdma_netdev == netdev)
		c2_port_changed(host);
	return 0;
}

static void stop_rings(struct c2_host *host)
{
	if (!host->ethernet_open)
		return;
	host->ethernet_open = false;
	napi_disable(&host->napi);
	netif_tx_disable(host->ethernet);
	c2_ethernet_close(host->adapter);
}

static int c2_stop(struct net_device *netdev)
{
	struct c2_host *host = host_of(netdev);

	stop_rings(host);
	if (host->rdma_netdev == netdev)
		c2_port_changed(host);
	return 0;
}

static int c2_change_mtu(struct net_device *netdev, int mtu)
{
	unsigned int old_mtu = netdev->mtu;
	int err;

	WRITE_ONCE(netdev->mtu, mtu);
	if (!netif_running(netdev))
		return 0;
	stop_rings(host_of(netdev));
	err = c2_open(netdev);
	if (err) {
		WRITE_ONCE(netdev->mtu, old_mtu);
		if (c2_open(netdev))
			netdev_err(netdev, "cannot restart: take the interface down and up\n");
	}
	return err;
}

/* The interrupt may have been lost. */
static void c2_transmit_timeout(struct net_device *netdev, unsigned int queue)
{
	c2_schedule_poll(host_of(netdev));
}

static const struct net_device_ops ethernet_ops = {
	.ndo_open = c2_open,
	.ndo_stop = c2_stop,
	.ndo_start_xmit = c2_transmit,
	.ndo_change_mtu = c2_change_mtu,
	.ndo_tx_timeout = c2_transmit_timeout,
	.ndo_validate_addr = eth_validate_addr,
};

static void c2_get_drvinfo(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	struct c2_host *host = host_of(netdev);
	const u32 *firmware = host->properties->firmware;

	strscpy(info->driver, C2_NAME);
	strscpy(info->bus_info, pci_name(host->pci));
	snprintf(info->fw_version, sizeof(info->fw_version), "%u.%u.%u", firmware[0], firmware[1],
		 firmware[2]);
}

/* The card's speed is known; an extended adapter has no wire, and names a nominal one. */
static int c2_get_link_ksettings(struct net_device *netdev, struct ethtool_link_ksettings *link)
{
	link->base.speed = host_of(netdev)->properties->extended ? SPEED_25000 : SPEED_1000;
	link->base.duplex = DUPLEX_FULL;
	link->base.port = PORT_OTHER;
	return 0;
}

static int c2_get_sset_count(struct net_device *netdev, int set)
{
	return set == ETH_SS_STATS ? host_of(netdev)->properties->counters : -EOPNOTSUPP;
}

static void c2_get_strings(struct net_device *netdev, u32 set, u8 *names)
{
	for (u32 index = 0; index < host_of(netdev)->properties->counters; index++)
		ethtool_sprintf(&names, "rdma_%s", c2_counter_name(index));
}

static void c2_get_ethtool_stats(struct net_device *netdev, struct ethtool_stats *stats,
				 u64 *values)
{
	c2_adapter_read_counters(host_of(netdev)->adapter, values);
}

static const struct ethtool_ops c2_ethtool_ops = {
	.get_drvinfo = c2_get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = c2_get_link_ksettings,
	.get_sset_count = c2_get_sset_count,
	.get_strings = c2_get_strings,
	.get_ethtool_stats = c2_get_ethtool_stats,
	.get_ts_info = ethtool_op_get_ts_info,
};

static int pseudo_open_or_stop(struct net_device *netdev)
{
	c2_port_changed(host_of(netdev));
	return 0;
}

static netdev_tx_t pseudo_transmit(struct sk_buff *skb, struct net_device *netdev)
{
	dev_core_stats_tx_dropped_inc(netdev);
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops pseudo_ops = {
	.ndo_open = pseudo_open_or_stop,
	.ndo_stop = pseudo_open_or_stop,
	.ndo_start_xmit = pseudo_transmit,
};

static struct net_device *create_netdev(struct c2_host *host, const u8 *mac,
					const struct net_device_ops *ops)
{
	struct net_device *netdev = devm_alloc_etherdev(&host->pci->dev, sizeof(host));

	if (!netdev)
		return NULL;
	*(struct c2_host **)netdev_priv(netdev) = host;
	SET_NETDEV_DEV(netdev, &host->pci->dev);
	eth_hw_addr_set(netdev, mac);
	netdev->netdev_ops = ops;
	netdev->ethtool_ops = &c2_ethtool_ops;
	netdev->max_mtu = C2_MAX_MTU;
	return netdev;
}

int c2_create_netdevs(struct c2_host *host)
{
	struct net_device *netdev = create_netdev(host, host->properties->host_mac, &ethernet_ops);

	if (!netdev)
		return -ENOMEM;
	netdev->watchdog_timeo = TRANSMIT_TIMEOUT;
	netdev->pcpu_stat_type = NETDEV_PCPU_STAT_TSTATS;
	netdev->features |= NETIF_F_HIGHDMA;
	netif_napi_add(netdev, &host->napi, c2_poll);
	host->ethernet = netdev;

	if (!host->properties->extended) {
		netdev = create_netdev(host, host->properties->rdma_mac, &pseudo_ops);
		if (!netdev)
			return -ENOMEM;
		strscpy(netdev->name, "iw%d");
		netdev->name_assign_type = NET_NAME_PREDICTABLE;
		netdev->flags = IFF_NOARP;
		netdev->priv_flags |= IFF_NO_QUEUE;
	}
	/* The adapter follows the routes of one namespace, and ports are reserved there. */
	c2_pin_to_namespace(netdev);
	host->rdma_netdev = netdev;
	return 0;
}

int c2_register_netdevs(struct c2_host *host)
{
	struct device *dev = &host->pci->dev;
	struct in_device *ipv4;
	int err;

	if (!host->properties->link_up)
		netif_carrier_off(host->ethernet);
	err = devm_register_netdev(dev, host->ethernet);
	if (err || host->rdma_netdev == host->ethernet)
		return err;

	/* The adapter answers ARP for the RDMA addresses, with its other MAC. */
	rtnl_lock();
	ipv4 = __in_dev_get_rtnl(host->ethernet);
	if (ipv4)
		IN_DEV_CONF_SET(ipv4, ARP_IGNORE, 1);
	rtnl_unlock();
	return devm_register_netdev(dev, host->rdma_netdev);
}
