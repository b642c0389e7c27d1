/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The PCI function: puts an adapter behind configuration space, BARs, interrupts and DMA.
#pragma once

#include "device/adapter.h"
#include "pci/config_space.h"
#include "pci/guest_memory.h"

namespace c2::emu::pci {

class Function final : public vfio::Device, Bus {
public:
	Function(EventLoop &loop, net::Network &network, const AdapterOptions &options);

	Adapter &adapter() { return adapter_; }

	vfio::Region region(u32 index) const override;
	void read(u32 region, u64 offset, std::span<u8> data) override;
	void write(u32 region, u64 offset, ByteView data) override;
	std::error_code map(vfio::Area bus_range, const Fd &file, u64 file_offset,
			    bool writable) override;
	void unmap(vfio::Area bus_range) override;
	u32 interrupt_count(u32 index) const override;
	void connect_interrupt(u32 index, u32 number, Fd eventfd) override;
	void mask_line(bool masked) override;
	void connect_line_unmask(Fd eventfd) override;
	void reset() override;

private:
	struct Vector {
		Fd eventfd;
		bool pending = false;
	};

	std::span<u8> memory_from(u64 address, Dma direction) override;
	bool uses_vectors() const override { return config_.msix_enabled(); }
	void signal(unsigned vector) override;
	void set_line(bool asserted) override;
	void update_line();
	void take_line_unmask();

	ConfigSpace::Shape shape_;
	ConfigSpace config_;
	GuestMemory memory_;
	std::vector<Vector> vectors_;
	Fd line_;
	Fd line_unmask_;
	Watch line_unmask_watch_;
	bool line_asserted_ = false;
	bool line_masked_ = false;
	Adapter adapter_;
};

} // namespace c2::emu::pci
