// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/ethernet_port.h"

namespace c2::emu {

using namespace ethernet;

namespace {

constexpr u32 frames_per_turn = 64;
// The smallest that the card is known to get (adapter.md, section 11).
constexpr u32 known_buffer_capacity = 1544;

} // namespace

EthernetPort::EthernetPort(EventLoop &loop, Bus &bus, AdapterRam &ram, Interrupts &interrupts,
			   Departures &departures, int frames)
	: bus_(bus), ram_(ram), interrupts_(interrupts), departures_(departures), frames_(frames),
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
	extended_ = receiving_ = sent_since_open_ = false;
	transmit_index_ = 0;
	set_receive_index(0);
	ram_.clear(receive_ring, u64{3} * AdapterRam::page_size);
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
	for (u32 index = 0; index < receive_slots; ++index) {
		const ReceiveDescriptor &descriptor = receive_descriptor(index);
		if (descriptor.flags.observe() == ReceiveDescriptor::ready &&
		    descriptor.capacity < known_buffer_capacity)
			departures_.note(Departure::offers_small_buffer);
	}
	receiving_ = true;
	watch_.set(frames_, EPOLLIN);
}

void EthernetPort::page_written()
{
	const TransmitDescriptor &last_sent = transmit_descriptor(transmit_slots - 1);
	if (sent_since_open_ && last_sent.flags.observe() == TransmitDescriptor::unused)
		departures_.note(Departure::rewrites_sent_descriptor);
	transmit();
	if (cursor().observe() & cursor_quiesce)
		quiesce();
	// The host writes the cursor when it has refilled descriptors.
	watch_.set(frames_, EPOLLIN);
}

void EthernetPort::quiesce()
{
	const bool opening = !receiving_;
	receiving_ = sent_since_open_ = false;
	interrupts_.clear_network_status();
	for (u32 index = 0; index < receive_slots; ++index) {
		SharedWord<u16> &flags = receive_descriptor(index).flags;
		if (opening && flags.observe() != ReceiveDescriptor::ready)
			departures_.note(Departure::quiesces_unfilled_ring);
		flags.publish(ReceiveDescriptor::unused);
	}
	cursor().publish(receive_index_);
}

TransmitDescriptor &EthernetPort::transmit_descriptor(u32 offset) const
{
	auto *ring = reinterpret_cast<TransmitDescriptor *>(
		ram_.at(extended_ ? extended_transmit_ring : transmit_ring));
	return ring[(transmit_index_ + offset) % transmit_slots];
}

// Returns the next frame's number of descriptors; 0 if it is not all there. If its memory is not,
// `frame_` is left empty.
u32 EthernetPort::gather_frame()
{
	frame_.clear();
	spare_ = {};
	if (!extended_)
		frame_.add(spare_.data(), spare_.size());
	bool found = true;
	for (u32 count = 0; count < transmit_slots; ++count) {
		const u16 flags = transmit_descriptor(count).flags.observe();
		if (flags != TransmitDescriptor::ready &&
		    (flags != TransmitDescriptor::continued || !extended_))
			break;
		const auto descriptor = snapshot<TransmitDescriptor>(&transmit_descriptor(count));
		found = found &&
			bus_.locate(descriptor.address, descriptor.length, Dma::read, frame_);
		if (flags == TransmitDescriptor::continued)
			continue;
		if (!found)
			frame_.clear();
		return count + 1;
	}
	return 0;
}

void EthernetPort::transmit()
{
	u32 frames = 0;
	for (u32 count; frames < transmit_slots && (count = gather_frame()); ++frames) {
		// A frame that cannot be sent is lost, as on a wire.
		if (frame_.count())
			std::ignore = writev(frames_, frame_.pieces(), int(frame_.count()));
		for (u32 offset = 0; offset < count; ++offset)
			transmit_descriptor(offset).flags.publish(TransmitDescriptor::done);
		transmit_index_ = (transmit_index_ + count) % transmit_slots;
	}
	if (!frames)
		return;
	sent_since_open_ = true;
	interrupts_.network_event(network_bit::transmit);
}

// Returns whether the host has given room for any frame. Bad memory leaves `buffers_` empty.
bool EthernetPort::gather_buffers()
{
	for (u32 room = 0; buffers_.empty() || (extended_ && room < max_offloaded_frame);) {
		const ReceiveDescriptor &shared =
			receive_descriptor((receive_index_ + buffers_.size()) % receive_slots);
		if (buffers_.size() == receive_slots ||
		    shared.flags.observe() != ReceiveDescriptor::ready)
			return false;
		const ReceiveDescriptor &buffer =
			buffers_.emplace_back(snapshot<ReceiveDescriptor>(&shared));
		if (!bus_.locate(buffer.address + sizeof(ReceiveHeader), buffer.capacity,
				 Dma::write, frame_)) {
			buffers_.clear();
			break;
		}
		room += buffer.capacity;
	}
	return true;
}

// A frame that does not fit, or that nobody wants, is dropped.
void EthernetPort::receive()
{
	bool delivered = false;
	for (u32 count = 0; count < frames_per_turn; ++count) {
		const u32 stripped = extended_ ? 0 : offload_header_size;
		frame_.clear();
		buffers_.clear();
		frame_.add(spare_.data(), stripped);
		if (receiving_ && !gather_buffers()) {
			watch_.stop();
			break;
		}
		frame_.add(spare_.data(), spare_.size());

		const ssize_t length = readv(frames_, frame_.pieces(), int(frame_.count()));
		if (length <= 0)
			break;
		u32 room = 0;
		for (const ReceiveDescriptor &buffer : buffers_)
			room += buffer.capacity;
		if (length > stripped && length - stripped <= room) {
			deliver(u32(length) - stripped);
			delivered = true;
		}
	}
	if (delivered)
		interrupts_.network_event(network_bit::receive);
}

void EthernetPort::deliver(u32 length)
{
	for (const ReceiveDescriptor &buffer : buffers_) {
		const u16 part = u16(smaller<u32>(length, buffer.capacity));
		length -= part;
		// Before the host can see the frame, and so refill the descriptor.
		receive_descriptor(receive_index_).flags.publish(ReceiveDescriptor::done);
		const ReceiveHeader header = {
			ReceiveHeader::done,
			length ? ReceiveHeader::continued : ReceiveHeader::good, part, 0};
		const ByteView bytes = bytes_of(header);
		bus_.write(buffer.address + sizeof header.flags,
			   bytes.subspan(sizeof header.flags));
		bus_.write(buffer.address, bytes.first(sizeof header.flags));
		set_receive_index((receive_index_ + 1) % receive_slots);
		if (!length)
			return;
	}
}

} // namespace c2::emu
