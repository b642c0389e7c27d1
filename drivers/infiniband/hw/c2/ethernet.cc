// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ethernet.h"

#include "adapter.h"

namespace c2::driver {

using namespace ethernet;

namespace {

constexpr u32 header_size = sizeof(ReceiveHeader);
// The Ethernet header, a VLAN tag, and the FCS or the offload header.
constexpr u32 frame_overhead = 18 + offload_header_size;
constexpr u32 min_buffer_mtu = 1500;
constexpr u64 patience_ms = 2000;
constexpr u32 both_directions = network_bit::receive | network_bit::transmit;

constexpr u32 next_transmit(u32 index)
{
	return index + 1 == transmit_slots ? 0 : index + 1;
}

template <typename Condition>
bool wait_until(const Device &device, Condition &&condition)
{
	for (const u64 start = c2_milliseconds(); !condition(); c2_sleep(1))
		if (device.dead() || c2_milliseconds() - start > patience_ms)
			return false;
	return true;
}

} // namespace

TransmitDescriptor &Ethernet::transmit_descriptor(u32 index) const
{
	return device_.ram<TransmitDescriptor>(device_.extended() ? extended_transmit_ring
								  : transmit_ring)[index];
}

ReceiveDescriptor &Ethernet::receive_descriptor(u32 index) const
{
	return device_.ram<ReceiveDescriptor>(receive_ring)[index];
}

SharedWord<u32> &Ethernet::cursor() const
{
	return *device_.ram<SharedWord<u32>>(receive_cursor);
}

Result<> Ethernet::init(const AdapterInfo &info)
{
	receive_index_ = (info.receive_position - AdapterInfo::receive_position_origin) /
			 sizeof(ReceiveDescriptor);
	if (receive_index_ >= receive_slots) {
		c2_warn(device_.host(),
			"cannot use the adapter: its receive position is impossible");
		return fail(C2_ENODEV);
	}
	cursor().publish(receive_index_);
	return {};
}

Result<> Ethernet::open(u32 mtu)
{
	buffer_size_ = header_size + larger(mtu, min_buffer_mtu) + frame_overhead;
	for (c2_packet &buffer : receive_buffers_) {
		if (const int code =
			    c2_packet_alloc(device_.host(), buffer_size_, header_size, &buffer)) {
			free_buffers();
			return result_of(code);
		}
	}
	for (u32 index = 0; index < transmit_slots; ++index)
		transmit_descriptor(index).flags.publish(TransmitDescriptor::unused);
	quiesce();
	discarding_ = false;
	for (u32 index = 0; index < receive_slots; ++index)
		offer(index);
	device_.write(Register::network_mask,
		      device_.read(Register::network_mask) & ~both_directions);
	return {};
}

// The line stays enabled, since RDMA shares it.
void Ethernet::close()
{
	flush();
	// Abandoning a frame would leave our position ahead of the adapter's.
	if (!wait_until(device_, [&] {
		    reap();
		    return transmit_consumer_.load() == transmit_producer_.load();
	    }))
		device_.give_up("it does not transmit");
	for (u32 index = transmit_consumer_.load(); index != transmit_producer_.load();
	     index = next_transmit(index))
		c2_packet_sent(device_.host(), &in_flight_[index]);
	transmit_consumer_.store(transmit_producer_.load());

	device_.write(Register::network_mask,
		      device_.read(Register::network_mask) | both_directions);
	quiesce();
	for (u32 index = 0; index < receive_slots; ++index)
		receive_descriptor(index).flags.publish(ReceiveDescriptor::unused);
	free_buffers();
}

// Stops the receiver, and learns which descriptor it will fill next.
void Ethernet::quiesce()
{
	cursor().publish(receive_index_ | cursor_quiesce);
	if (wait_until(device_, [&] { return !(cursor().observe() & cursor_quiesce); }))
		receive_index_ = cursor().observe() % receive_slots;
	else if (!device_.dead())
		c2_warn(device_.host(), "the Ethernet receiver does not say that it has stopped");
}

void Ethernet::free_buffers()
{
	for (c2_packet &buffer : receive_buffers_) {
		if (buffer.handle)
			c2_packet_free(device_.host(), &buffer);
		buffer = {};
	}
}

void Ethernet::offer(u32 index)
{
	ReceiveDescriptor &descriptor = receive_descriptor(index);
	descriptor.status = descriptor.count = 0;
	descriptor.capacity = u16(buffer_size_ - header_size);
	descriptor.address = receive_buffers_[index].bus;
	descriptor.flags.publish(ReceiveDescriptor::ready);
}

u32 Ethernet::room() const
{
	return (transmit_consumer_.load() + transmit_slots - 1 - transmit_producer_.load()) %
	       transmit_slots;
}

void Ethernet::transmit(std::span<const c2_packet> pieces)
{
	for (const c2_packet &piece : pieces) {
		const u32 index = transmit_producer_.load();
		in_flight_[index] = piece;
		TransmitDescriptor &descriptor = transmit_descriptor(index);
		descriptor.address = piece.bus;
		descriptor.length = u16(piece.size);
		// In this order, the poll that the frame's interrupt starts is sure to find it.
		transmit_producer_.store(next_transmit(index));
		descriptor.flags.publish(&piece == &pieces.back() ? TransmitDescriptor::ready
								  : TransmitDescriptor::continued);
	}
}

void Ethernet::flush() const
{
	if (device_.extended())
		device_.ram<SharedWord<u32>>(transmit_ring)->publish(0);
}

void Ethernet::reap()
{
	for (u32 index = transmit_consumer_.load(); index != transmit_producer_.load();) {
		TransmitDescriptor &descriptor = transmit_descriptor(index);
		if (descriptor.flags.observe() != TransmitDescriptor::done)
			return;
		descriptor.flags.publish(TransmitDescriptor::unused);
		c2_packet_sent(device_.host(), &in_flight_[index]);
		index = next_transmit(index);
		transmit_consumer_.store(index);
	}
}

int Ethernet::poll(int budget)
{
	reap();
	int count = 0;
	while (count < budget && receive_one())
		++count;
	if (count)
		cursor().publish(receive_index_);
	return count;
}

bool Ethernet::receive_one()
{
	c2_host *host = device_.host();
	c2_packet &buffer = receive_buffers_[receive_index_];
	if (!buffer.handle)
		return false;
	c2_packet_borrow(host, &buffer, header_size);
	if (snapshot<ReceiveHeader>(buffer.data).flags != ReceiveHeader::done) {
		c2_packet_return(host, &buffer, header_size);
		return false;
	}
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	const auto header = snapshot<ReceiveHeader>(buffer.data);

	// Without a new buffer the old one must stay, or the ring would stall.
	const bool more = device_.extended() && header.status == ReceiveHeader::continued;
	c2_packet fresh;
	if (!discarding_ && (more || header.status == ReceiveHeader::good) &&
	    header.length <= buffer_size_ - header_size &&
	    c2_packet_alloc(host, buffer_size_, header_size, &fresh) == 0) {
		c2_packet_deliver(host, &buffer, header_size, header.length, more);
		buffer = fresh;
	} else {
		__builtin_memset(buffer.data, 0, header_size);
		c2_packet_return(host, &buffer, header_size);
		if (!std::exchange(discarding_, more))
			c2_packet_dropped(host);
	}
	offer(receive_index_);
	receive_index_ = (receive_index_ + 1) % receive_slots;
	return true;
}

} // namespace c2::driver

using namespace c2::driver;

int c2_ethernet_open(c2_adapter *adapter, uint32_t mtu)
{
	return code_of(Adapter::of(adapter).ethernet.open(mtu));
}

void c2_ethernet_close(c2_adapter *adapter)
{
	Adapter::of(adapter).ethernet.close();
}

uint32_t c2_ethernet_room(c2_adapter *adapter)
{
	return Adapter::of(adapter).ethernet.room();
}

void c2_ethernet_transmit(c2_adapter *adapter, const c2_packet *pieces, uint32_t count)
{
	Adapter::of(adapter).ethernet.transmit({pieces, count});
}

void c2_ethernet_flush(c2_adapter *adapter)
{
	Adapter::of(adapter).ethernet.flush();
}

int c2_ethernet_poll(c2_adapter *adapter, int budget)
{
	return Adapter::of(adapter).ethernet.poll(budget);
}
