/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Moves the guest's own frames between the descriptor rings and the network.
#pragma once

#include <c2/ethernet.h>

#include "adapter/adapter_ram.h"
#include "adapter/departures.h"
#include "adapter/interrupts.h"

namespace c2::emu {

class EthernetPort : Pinned {
public:
	EthernetPort(EventLoop &loop, Bus &bus, AdapterRam &ram, Interrupts &interrupts,
		     Departures &departures, int frames);

	void reset();
	void extend() { extended_ = true; }
	void start_receiver();
	// The host wrote to the page of the transmit ring and the cursor word.
	void page_written();

private:
	ethernet::TransmitDescriptor &transmit_descriptor(u32 offset) const;
	void transmit();
	void receive();
	u32 gather_frame();
	bool gather_buffers();
	void deliver(u32 length);
	void quiesce();
	void set_receive_index(u32 index);
	ethernet::ReceiveDescriptor &receive_descriptor(u32 index) const;
	SharedWord<u32> &cursor() const;

	Bus &bus_;
	AdapterRam &ram_;
	Interrupts &interrupts_;
	Departures &departures_;
	int frames_;
	Watch watch_;
	bool extended_ = false;
	bool receiving_ = false;
	bool sent_since_open_ = false;
	u32 receive_index_ = 0;
	u32 transmit_index_ = 0;
	Scatter frame_;
	std::vector<ethernet::ReceiveDescriptor> buffers_;
	// Stands in for the offload header of a classic frame, and takes what does not fit.
	Bytes<ethernet::offload_header_size> spare_{};
};

} // namespace c2::emu
