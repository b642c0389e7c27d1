/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Answers one client's vfio-user commands. It knows nothing of sockets, so tests can drive it.
#pragma once

#include <expected>

#include <linux/vfio.h>

#include "vfio/device.h"
#include "vfio/protocol.h"

namespace c2::emu::vfio {

class Session {
public:
	struct Reply {
		std::vector<u8> bytes; // empty if the client wants none
		int fd = -1;
	};

	explicit Session(Device &device);

	// The returned reply is valid until the next call of either.
	const Reply &handle(const MessageHeader &header, ByteView body, std::span<Fd> descriptors);
	const Reply &refuse(const MessageHeader &header, std::errc error);

private:
	using Result = std::expected<void, std::errc>;

	const Reply &finish(const MessageHeader &header, const Result &result);
	Result dispatch(Command command, ByteView body, std::span<Fd> descriptors);
	Result negotiate(const Version &version);
	Result map(const DmaMap &request, std::span<Fd> descriptors);
	Result unmap(const DmaUnmap &request);
	Result describe_region(const vfio_region_info &request);
	Result describe_interrupt(const vfio_irq_info &request);
	Result set_interrupts(const SetIrqs &request, std::span<Fd> descriptors);
	Result set_mask(const SetIrqs &request, std::span<Fd> descriptors);
	Result access(Command command, const RegionAccess &request, ByteView data);

	Device &device_;
	std::array<Region, VFIO_PCI_NUM_REGIONS> regions_;
	bool negotiated_ = false;
	bool warned_of_ram_ = false;
	Reply reply_;
};

} // namespace c2::emu::vfio
