// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/ethernet_port.h"

namespace c2::emu {

using namespace ethernet;

namespace {

constexpr u32 frames_per_turn = 64;

} // namespace

EthernetPort::EthernetPort(EventLoop &loop, Bus &bus, AdapterRam &ram, Interrupts &interrupts,
			   int frames)
	: bus_(bus), ram_(ram), interrupts_(interrupts), frames_(frames),
	  watch_(loop, [this](u32) { receive(); })
{
}

ReceiveDescriptor &EthernetPort::receive_descriptor(u32 index) const
{
	return reinterpret_cast<ReceiveDescriptor *>(ram_.at(receive_ring))[index];
}

SharedWord<u32> &EthernetPort::cursor() const
{
	return *reinterpret_cast<SharedWord<u32> *>(ram_.at(receive_cursor));
}

void EthernetPort::reset()
{
	receiving_ = false;
	transmit_index_ = 0;
	set_receive_index(0);
	ram_.clear(receive_ring, u64{2} * AdapterRam::page_size);
	watch_.set(frames_, EPOLLIN);
}

void EthernetPort::set_receive_index(u32 index)
{
	receive_index_ = index;
	reinterpret_cast<AdapterInfo *>(ram_.window(0))->receive_position =
		AdapterInfo::receive_position_origin + index * u32{sizeof(ReceiveDescriptor)};
}

void EthernetPort::start_receiver()
{
	receiving_ = true;
	watch_.set(frames_, EPOLLIN);
}

void EthernetPort::page_written()
{
	transmit();
	if (cursor().observe() & cursor_quiesce)
		quiesce();
	// The host writes the cursor when it has refilled descriptors.
	watch_.set(frames_, EPOLLIN);
}

void EthernetPort::quiesce()
{
	receiving_ = false;
	interrupts_.clear_network_status();
	for (u32 index = 0; index < receive_slots; ++index)
		receive_descriptor(index).flags.publish(ReceiveDescriptor::unused);
	cursor().publish(receive_index_);
}

void EthernetPort::transmit()
{
	auto *ring = reinterpret_cast<TransmitDescriptor *>(ram_.at(transmit_ring));
	u32 count = 0;
	for (; count < transmit_slots; ++count) {
		TransmitDescriptor &shared = ring[transmit_index_];
		if (shared.flags.observe() != TransmitDescriptor::ready)
			break;
		const auto descriptor = snapshot<TransmitDescriptor>(&shared);
		frame_.clear();
		// A frame that cannot be sent is lost, as on a wire.
		if (bus_.locate(descriptor.address, descriptor.length, frame_))
			std::ignore = writev(frames_, frame_.pieces(), int(frame_.count()));
		shared.flags.publish(TransmitDescriptor::done);
		transmit_index_ = (transmit_index_ + 1) % transmit_slots;
	}
	if (count)
		interrupts_.network_event(network_bit::transmit);
}

void EthernetPort::receive()
{
	bool delivered = false;
	for (u32 count = 0; count < frames_per_turn; ++count) {
		ReceiveDescriptor &descriptor = receive_descriptor(receive_index_);
		if (receiving_ && descriptor.flags.observe() != ReceiveDescriptor::ready) {
			watch_.stop();
			break;
		}
		if (!receive_one(descriptor, delivered))
			break;
	}
	if (delivered)
		interrupts_.network_event(network_bit::receive);
}

// Returns whether there was a frame. One that does not fit, or that nobody wants, is dropped.
bool EthernetPort::receive_one(ReceiveDescriptor &shared, bool &delivered)
{
	const auto descriptor = snapshot<ReceiveDescriptor>(&shared);
	frame_.clear();
	const bool wanted = receiving_ && bus_.locate(descriptor.address + sizeof(ReceiveHeader),
						      descriptor.capacity, frame_);
	if (!wanted)
		frame_.clear();
	u8 overflow = 0;
	frame_.add(&overflow, sizeof overflow);

	const ssize_t length = readv(frames_, frame_.pieces(), int(frame_.count()));
	if (length <= 0)
		return false;
	if (!wanted || length > descriptor.capacity)
		return true;

	// Before the host can see the frame, and so refill the descriptor.
	shared.flags.publish(ReceiveDescriptor::done);
	const ReceiveHeader header = {ReceiveHeader::done, ReceiveHeader::good, u16(length), 0};
	const ByteView bytes = bytes_of(header);
	bus_.write(descriptor.address + sizeof header.flags, bytes.subspan(sizeof header.flags));
	bus_.write(descriptor.address, bytes.first(sizeof header.flags));
	set_receive_index((receive_index_ + 1) % receive_slots);
	delivered = true;
	return true;
}

} // namespace c2::emu
