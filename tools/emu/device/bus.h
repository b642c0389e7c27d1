/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the adapter needs of the bus that it sits on: the host's memory, and interrupts.
#pragma once

#include "verbs/dma.h"

namespace c2::emu {

class Bus : public DmaSpace {
public:
	// Whether the host has enabled MSI-X, and so takes signal() in place of set_line().
	virtual bool uses_vectors() const = 0;
	virtual void signal(unsigned vector) = 0;
	virtual void set_line(bool asserted) = 0;

protected:
	~Bus() = default;
};

} // namespace c2::emu
