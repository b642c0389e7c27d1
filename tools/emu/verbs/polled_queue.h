/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A send queue that the adapter can look at by itself, to spare the host a doorbell.
#pragma once

namespace c2::emu {

class PolledQueue {
public:
	// Processes what has been posted. Returns whether the queue was more than half full.
	virtual bool poll() = 0;
	virtual void suppress_doorbells() = 0;
	virtual void request_doorbells() = 0;

protected:
	~PolledQueue() = default;
};

} // namespace c2::emu
