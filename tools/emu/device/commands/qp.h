/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The commands that create, modify and destroy QPs.
#pragma once

#include "device/commands/command_table.h"
#include "device/transports.h"
#include "verbs/queue_set.h"

namespace c2::emu {

class QpCommands {
public:
	using Classic = Requests<request::QpCreate, request::QpModify, request::QpDestroy>;
	using Extended = Requests<extended::QpCreate, extended::QpModify>;

	QpCommands(QueueSet &queues, Transports &transports, AdapterRam &ram, DmaSpace &dma)
		: queues_(queues), transports_(transports), ram_(ram), dma_(dma)
	{
	}

	Result<request::QpCreate::Reply> serve(const request::QpCreate &request);
	Result<request::QpModify::Reply> serve(const request::QpModify &request);
	Result<> serve(const request::QpDestroy &request);
	Result<extended::QpCreate::Reply> serve(const extended::QpCreate &request);
	Result<> serve(const extended::QpModify &request);

private:
	Result<> modify(QueuePair &qp, const extended::QpModify &request);
	request::QueuePlacement placement_of(const WorkQueue &queue) const;

	QueueSet &queues_;
	Transports &transports_;
	AdapterRam &ram_;
	DmaSpace &dma_;
};

} // namespace c2::emu
