// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Ethernet frames, between socket buffers and the rings. */
#include <linux/etherdevice.h>
#include <linux/virtio_net.h>
#include <net/netdev_queues.h>
#include <net/page_pool/helpers.h>

#include "c2.h"

#define MAX_PIECES (MAX_SKB_FRAGS + 1)
#define HEADROOM (NET_SKB_PAD + NET_IP_ALIGN)

int c2_receive_pool_create(struct c2_host *host)
{
	u32 size = SKB_HEAD_ALIGN(HEADROOM + host->ethernet->mtu + C2_RECEIVE_OVERHEAD);
	struct page_pool_params params = {
		.order = get_order(size),
		.pool_size = C2_RECEIVE_SLOTS,
		.nid = dev_to_node(&host->pci->dev),
		.netdev = host->ethernet,
	};

	host->receive_pool = page_pool_create(&params);
	return PTR_ERR_OR_ZERO(host->receive_pool);
}

void c2_receive_pool_destroy(struct c2_host *host)
{
	page_pool_destroy(host->receive_pool);
}

static struct sk_buff *alloc_receive_skb(struct c2_host *host, u32 size, gfp_t gfp)
{
	unsigned int truesize = SKB_HEAD_ALIGN(HEADROOM + size);
	void *data = page_pool_alloc_va(host->receive_pool, &truesize, gfp | __GFP_NOWARN);
	struct sk_buff *skb;

	if (!data)
		return NULL;
	skb = build_skb(data, truesize);
	if (!skb) {
		page_pool_free_va(host->receive_pool, data, false);
		return NULL;
	}
	skb_mark_for_recycle(skb);
	skb_reserve(skb, HEADROOM);
	skb->dev = host->ethernet;
	return skb;
}

int c2_packet_alloc(struct c2_host *host, u32 size, u32 header, bool may_sleep,
		    struct c2_packet *packet)
{
	struct sk_buff *skb = alloc_receive_skb(host, size, may_sleep ? GFP_KERNEL : GFP_ATOMIC);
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

void c2_packet_sync_for_cpu(struct c2_host *host, const struct c2_packet *packet, u32 header)
{
	dma_sync_single_for_cpu(&host->pci->dev, packet->bus, header, DMA_BIDIRECTIONAL);
}

void c2_packet_sync_for_adapter(struct c2_host *host, const struct c2_packet *packet, u32 header)
{
	dma_sync_single_for_device(&host->pci->dev, packet->bus, header, DMA_BIDIRECTIONAL);
}

static bool take_offload_header(struct sk_buff *skb)
{
	struct virtio_net_hdr header;

	if (skb_headlen(skb) < sizeof(header) + ETH_HLEN)
		return false;
	memcpy(&header, skb_pull_data(skb, sizeof(header)), sizeof(header));
	if (header.flags & VIRTIO_NET_HDR_F_DATA_VALID)
		skb->ip_summed = CHECKSUM_UNNECESSARY;
	return !virtio_net_hdr_to_skb(skb, &header, true);
}

/* Returns whether the frame is well formed. */
static bool finish_frame(struct c2_host *host, struct sk_buff *skb, u32 length)
{
	if (host->caps->ethernet_offloads)
		return take_offload_header(skb);
	return length >= ETH_HLEN;
}

void c2_packet_deliver(struct c2_host *host, const struct c2_packet *packet, u32 offset, u32 length,
		       bool more)
{
	struct sk_buff *part = packet->handle, *skb = host->arriving ?: part;

	dma_unmap_single(&host->pci->dev, packet->bus, packet->size, DMA_BIDIRECTIONAL);
	skb_reserve(part, offset);
	skb_put(part, length);
	if (skb == part) {
		host->arriving = skb;
		host->arriving_end = &skb_shinfo(skb)->frag_list;
	} else {
		*host->arriving_end = part;
		host->arriving_end = &part->next;
		skb->len += length;
		skb->data_len += length;
		skb->truesize += part->truesize;
	}
	if (more && skb->len <= 2 * GSO_LEGACY_MAX_SIZE)
		return;
	if (more || !finish_frame(host, skb, length)) {
		c2_packet_dropped(host);
		return;
	}

	host->arriving = NULL;
	dev_sw_netstats_rx_add(host->ethernet, skb->len);
	skb->protocol = eth_type_trans(skb, host->ethernet);
	napi_gro_receive(&host->napi, skb);
}

void c2_packet_free(struct c2_host *host, const struct c2_packet *packet)
{
	dma_unmap_single(&host->pci->dev, packet->bus, packet->size, DMA_BIDIRECTIONAL);
	dev_kfree_skb_any(packet->handle);
}

void c2_packet_sent(struct c2_host *host, const struct c2_packet *packet)
{
	dma_unmap_page(&host->pci->dev, packet->bus, packet->size, DMA_TO_DEVICE);
	if (packet->handle)
		dev_consume_skb_any(packet->handle);
}

void c2_packet_dropped(struct c2_host *host)
{
	dev_core_stats_rx_dropped_inc(host->ethernet);
	kfree_skb(host->arriving);
	host->arriving = NULL;
}

void c2_schedule_poll(struct c2_host *host)
{
	/* From a task, the softirq would otherwise wait for the next interrupt. */
	bool in_work = in_task() && !irqs_disabled();

	if (in_work)
		local_bh_disable();
	napi_schedule(&host->napi);
	if (in_work)
		local_bh_enable();
}

int c2_poll(struct napi_struct *napi, int budget)
{
	struct c2_host *host = container_of(napi, struct c2_host, napi);
	int received = c2_ethernet_poll(host->adapter, budget);

	/* Pairs with the barrier after the queue is stopped. */
	smp_mb();
	if (netif_queue_stopped(host->ethernet) && c2_ethernet_room(host->adapter) >= MAX_PIECES)
		netif_wake_queue(host->ethernet);
	if (received < budget)
		napi_complete_done(napi, received);
	return received;
}

static bool add_offload_header(struct sk_buff *skb)
{
	struct virtio_net_hdr header;

	if (virtio_net_hdr_from_skb(skb, &header, true, false, 0) ||
	    skb_cow_head(skb, sizeof(header)))
		return false;
	memcpy(skb_push(skb, sizeof(header)), &header, sizeof(header));
	return true;
}

/* Returns the number of pieces, or 0. */
static u32 map_frame(struct c2_host *host, struct sk_buff *skb, struct c2_packet *pieces)
{
	struct device *dev = &host->pci->dev;
	u32 count;

	for (count = 0; count <= skb_shinfo(skb)->nr_frags; count++) {
		const skb_frag_t *frag = count ? &skb_shinfo(skb)->frags[count - 1] : NULL;
		u32 size = frag ? skb_frag_size(frag) : skb_headlen(skb);
		dma_addr_t bus =
			frag ? skb_frag_dma_map(dev, frag, 0, size, DMA_TO_DEVICE)
			     : dma_map_page(dev, virt_to_page(skb->data), offset_in_page(skb->data),
					    size, DMA_TO_DEVICE);

		if (dma_mapping_error(dev, bus)) {
			while (count)
				c2_packet_sent(host, &pieces[--count]);
			return 0;
		}
		pieces[count] = (struct c2_packet){.bus = bus, .size = size};
	}
	pieces[count - 1].handle = skb;
	return count;
}

netdev_tx_t c2_transmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct c2_host *host = c2_host_of_netdev(netdev);
	struct netdev_queue *queue = netdev_get_tx_queue(netdev, 0);
	struct c2_packet pieces[MAX_PIECES];
	u32 length = skb->len, count = 0;

	skb_tx_timestamp(skb);
	if (!host->caps->ethernet_offloads || add_offload_header(skb))
		count = map_frame(host, skb, pieces);
	if (count) {
		dev_sw_netstats_tx_add(netdev, 1, length);
		c2_ethernet_transmit(host->adapter, pieces, count);
	} else {
		dev_core_stats_tx_dropped_inc(netdev);
		dev_kfree_skb_any(skb);
	}
	/* A flush may make room, and then no interrupt comes to wake the queue. */
	if (!netdev_xmit_more() || c2_ethernet_room(host->adapter) < MAX_PIECES)
		c2_ethernet_flush(host->adapter);
	netif_txq_maybe_stop(queue, c2_ethernet_room(host->adapter), MAX_PIECES, MAX_PIECES);
	return NETDEV_TX_OK;
}
