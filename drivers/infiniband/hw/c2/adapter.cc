// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter.h"

#include "listener.h"

namespace c2::driver {
namespace {

static_assert(C2_PCI_VENDOR == pci_vendor && C2_PCI_DEVICE == pci_device &&
	      C2_EXTENSION_SIGNATURE == extension_signature && C2_ADAPTER_PORT == adapter_port &&
	      C2_MAX_MTU == ethernet::max_mtu && C2_MAX_COUNTERS >= counter_names.size());

// The most that the driver takes on, whatever the adapter claims.
constexpr u32 max_objects = 1 << 16;
constexpr u32 max_queue_depth = max_ring_slots - 1;
constexpr u32 max_cq_depth = (1 << 22) - 1;
constexpr u32 max_listeners = 4096;
constexpr u32 max_device_memory = 4 << 20;
// QP numbers 0 and 1 are special in InfiniBand.
constexpr u32 first_qp_number = 2;

bool is_unicast(const MacAddress &mac)
{
	return !(mac[0] & 1) && mac != MacAddress{};
}

// Fibonacci hashing, which takes neighbouring MACs far apart.
u32 hash_of(std::span<const u8> mac)
{
	u64 value = 0;
	for (const u8 byte : mac)
		value = value << 8 | byte;
	return u32(value * 0x9e3779b97f4a7c15 >> 40);
}

// Returns what is wrong, if anything is.
const char *check(const AdapterInfo &info, bool extended)
{
	if (info.magic != AdapterInfo::expected_magic)
		return "its boot loader is outdated, or its firmware is not running";
	if (info.version != AdapterInfo::expected_version ||
	    info.interface_version != AdapterInfo::expected_interface)
		return "its firmware does not have interface 4.18";
	if (!is_sane(info.requests, extended ? max_message_size : min_request_slot) ||
	    !is_sane(info.replies, extended ? max_message_size : min_reply_slot) ||
	    !is_sane(info.events, extended ? max_message_size : min_event_slot))
		return "its message queues have impossible sizes";
	if (!is_unicast(info.host_mac) || !is_unicast(info.rdma_mac))
		return "its MAC addresses are not valid";
	return nullptr;
}

} // namespace

Adapter::Adapter(c2_host *host, const c2_resources &resources) : device(host, resources) {}

Result<Owned<Adapter>> Adapter::create(c2_host *host, const c2_resources &resources)
{
	if (resources.registers_size < bar::min_registers_size ||
	    resources.doorbells_size < bar::min_doorbells_size ||
	    resources.ram_size < bar::min_ram_size) {
		c2_warn(host, "cannot use the adapter: a BAR is too small");
		return fail(C2_ENODEV);
	}
	auto adapter = TRY(make<Adapter>(host, resources));
	// Whatever an earlier kernel, or an earlier life of this driver, left behind.
	if (adapter->extended())
		adapter->device.write(Register::reset, 1);
	TRY(adapter->read_info());
	return adapter;
}

Result<> Adapter::read_info()
{
	const auto info = device.ram(window_origin).read<AdapterInfo>();
	if (const char *fault = check(info, extended())) {
		c2_warn(host(), "cannot use the adapter: %s", fault);
		return fail(C2_ENODEV);
	}
	properties_.extended = extended();
	__builtin_memcpy(properties_.host_mac, &info.host_mac, sizeof info.host_mac);
	const MacAddress &rdma_mac = extended() ? info.host_mac : info.rdma_mac;
	__builtin_memcpy(properties_.rdma_mac, &rdma_mac, sizeof rdma_mac);
	network.init(rdma_mac);

	index_words_ = TRY(DmaBuffer::allocate(host(), sizeof(IndexWords)));
	const IndexWords &words = *index_words_.as<IndexWords>();
	TRY(verbs.init(info, words.request_consumer, words.reply_producer));
	TRY(events.init(info.events, words.event_producer));
	TRY(interrupts.init(words.hint_counter));
	return ethernet.init(info);
}

Result<> Adapter::start()
{
	const Result<> started =
		open().and_then([&] { return learn_limits(); })
			.and_then([&] { return extended() ? learn_extension() : Result<>{}; })
			.and_then([&] { return make_tables(); });
	if (!started)
		stop();
	return started;
}

Result<> Adapter::open()
{
	const IndexWords &words = *index_words_.as<IndexWords>();
	device.write(Register::interrupt_disable, 0);
	TRY(verbs.post(
		request::Init{.hint_counter = index_words_.bus_of(&words.hint_counter),
			      .request_index_word = index_words_.bus_of(&words.request_consumer),
			      .reply_index_word = index_words_.bus_of(&words.reply_producer),
			      .reply_ring = verbs.reply_ring(),
			      .event_index_word = index_words_.bus_of(&words.event_producer),
			      .event_ring = events.ring()}));
	initialised_ = true;

	const u16 flags = rnic_flag::privileged | (extended() ? rnic_flag::extended : 0);
	verbs.set_rnic(TRY(verbs.call(request::RnicOpen{.flags = flags})).rnic);
	opened_ = true;
	return {};
}

Result<> Adapter::learn_limits()
{
	const auto limits = TRY(verbs.call(request::RnicQuery{}));
	c2_properties &p = properties_;
	p.link_up = true;
	p.hardware_version = limits.hardware_version;
	p.firmware[0] = limits.firmware_major;
	p.firmware[1] = limits.firmware_minor & 0xffff;
	p.firmware[2] = limits.firmware_patch & 0xffff;
	p.completion_vectors = p.gids = 1;
	p.max_qp = smaller<u32>(limits.max_qps, max_objects);
	p.max_qp_wr = smaller<u32>(limits.max_work_requests, max_queue_depth);
	p.max_sge = classic_max_sge;
	p.max_read_sge = 1;
	p.max_read_depth =
		smaller(smaller<u32>(limits.max_qp_ird, limits.max_qp_ord), classic_read_depth);
	p.max_cq = smaller<u32>(limits.max_cqs, max_objects);
	p.max_cqe = smaller<u32>(limits.max_cq_depth, max_queue_depth);
	p.max_pd = smaller<u32>(limits.max_pds, max_objects);
	p.max_mr = limits.max_mrs;
	// The one page size that the card is known to take. Its largest region must start a page.
	p.page_sizes = 4096;
	max_region_pages_ = classic_max_pages;
	p.max_mr_size = max_region_pages_ * p.page_sizes;
	if (extended()) {
		p.max_srq = smaller<u32>(limits.max_srqs, max_objects);
		p.max_mw = limits.max_windows;
	}
	if (!p.max_qp || !p.max_cq || !p.max_pd) {
		c2_warn(host(), "cannot use the adapter: it has no QPs, CQs or PDs");
		return fail(C2_ENODEV);
	}
	return {};
}

Result<> Adapter::learn_extension()
{
	const auto offer = TRY(verbs.call(extended::Query{}));
	c2_properties &p = properties_;
	const u64 doorbells_size = u64{offer.doorbell_pages} * doorbell_page::size;
	// A CQ's memory is a region, and two while it is resized.
	const u32 cq_regions = 2 * p.max_cq;
	if (!(offer.features & feature::base) ||
	    doorbells_size > device.resources().doorbells_size || p.max_mr <= cq_regions ||
	    !offer.max_region_pages) {
		c2_warn(host(), "cannot use the adapter: its extension makes no sense");
		return fail(C2_ENODEV);
	}
	TRY(device.window(offer.heap, offer.heap_size));
	TRY(heap.init(host(), u64{window_origin} + offer.heap, offer.heap_size));
	TRY(doorbells.init(host(), bar::doorbells, 0, doorbells_size));
	kernel_doorbell = TRY(doorbells.take(doorbell_page::size));

	p.link_up = offer.link_up;
	p.completion_vectors = TRY(interrupts.start_vectors());
	p.clock_khz = offer.clock_khz;
	p.gids = Network::gid_count;
	p.counters = counter_names.size();
	p.max_qp_wr = smaller<u32>(offer.max_work_requests, max_queue_depth);
	p.max_sge = p.max_read_sge = max_sge;
	p.max_cqe = smaller<u32>(offer.max_cq_depth, max_cq_depth);
	p.resizes_srqs = offer.features & feature::srq_resize;
	p.max_mr -= cq_regions;
	// Unaligned, a region needs a page more.
	max_region_pages_ = offer.max_region_pages;
	p.max_mr_size = (max_region_pages_ - 1) * p.page_sizes;
	p.page_sizes = 0xfffff000;
	p.max_fast_pages = offer.max_fast_pages;
	p.max_dm_size = max_device_memory;
	p.max_ah = offer.max_address_handles;
	p.max_groups = offer.max_groups;
	p.max_group_members = offer.max_group_members;
	return {};
}

Result<> Adapter::make_tables()
{
	const c2_properties &p = properties_;
	regions.set(p.max_mr);
	device_memory.set(p.max_dm_size);
	if (!extended())
		qp_index_words_ =
			TRY(DmaBuffer::allocate(host(), std::size_t{p.max_qp} * 2 * sizeof(u16)));

	const Mutex::Guard guard(control);
	TRY(pds.init(p.max_pd, 0, p.max_pd));
	TRY(cqs.init(p.max_cq, 1, ~0U));
	TRY(srqs.init(p.max_srq, 1, ~0U));
	TRY(listeners.init(max_listeners, 1, ~0U));
	TRY(qps.init(p.max_qp, first_qp_number, multicast_qp));
	// So that a program which takes its own QP's number for its peer's does not work by chance.
	qps.skip(hash_of(p.rdma_mac));
	return {};
}

u64 Adapter::qp_index_words(u32 number) const
{
	return qp_index_words_.bus() + u64{number % properties_.max_qp} * 2 * sizeof(u16);
}

// TERM also follows a start that failed, since nothing else makes the card ready for the next.
void Adapter::stop()
{
	if (std::exchange(opened_, false))
		(void)verbs.call(request::RnicClose{});
	if (std::exchange(initialised_, false))
		(void)verbs.post(request::Term{});
	device.write(Register::interrupt_disable, 1);
	device.retire();
	ethernet.drop_unsent();
}

void Adapter::check_health()
{
	if (device.dead())
		return;
	if (!c2_is_present(host()))
		return device.give_up("it has left the bus");
	{
		const Mutex::Guard guard(control);
		interrupts.look_for_lost(guard);
		Listener::retry_waiting(*this, guard);
	}
	network.retry_refused();
	// One that is not answered gives the adapter up.
	(void)verbs.call(request::RnicQuery{});
}

Result<> Adapter::read_counters(u64 *values)
{
	if (!properties_.counters)
		return {};
	const auto reply = TRY(verbs.call(extended::ReadCounters{}));
	for (u32 index = 0; index < properties_.counters; ++index)
		values[index] = reply.values[index];
	return {};
}

} // namespace c2::driver

using namespace c2::driver;

const c2_properties *c2_adapter_properties(c2_adapter *adapter)
{
	return &Adapter::of(adapter).properties();
}

void c2_adapter_check_health(c2_adapter *adapter)
{
	Adapter::of(adapter).check_health();
}

const char *c2_counter_name(unsigned int index)
{
	return c2::counter_names[index];
}

int c2_adapter_read_counters(c2_adapter *adapter, uint64_t *values)
{
	return code_of(Adapter::of(adapter).read_counters(values));
}
