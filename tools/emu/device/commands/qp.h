/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The commands that create, modify and destroy QPs.
#pragma once

#include "device/commands/command_table.h"
#include "device/queue_formats.h"
#include "device/transports.h"
#include "verbs/queue_set.h"

namespace c2::emu {

class QpCommands {
public:
	using Classic = Requests<request::QpCreate, request::QpModify, request::QpDestroy>;
	using Extended = Requests<extended::QpCreate, extended::QpModify>;
	using Roce = Requests<roce::QpModify, roce::QpQuery>;

	QpCommands(QueueSet &queues, Transports &transports, AdapterRam &ram, DmaSpace &dma)
		: queues_(queues), transports_(transports), ram_(ram), dma_(dma)
	{
	}

	// From now on, the extension's request creates RoCE's QPs.
	void use_roce_format() { format_ = &roce_queue_format; }

	Result<request::QpCreate::Reply> serve(const request::QpCreate &request);
	Result<request::QpModify::Reply> serve(const request::QpModify &request);
	Result<> serve(const request::QpDestroy &request);
	Result<extended::QpCreate::Reply> serve(const extended::QpCreate &request);
	Result<> serve(const extended::QpModify &request);
	Result<> serve(const roce::QpModify &request);
	Result<roce::QpQuery::Reply> serve(const roce::QpQuery &request) const;

private:
	QueuePair *find_extended(u32 handle) const;
	Result<> modify(QueuePair &qp, const roce::QpModify &request);
	request::QueuePlacement placement_of(const WorkQueue &queue) const;

	QueueSet &queues_;
	Transports &transports_;
	AdapterRam &ram_;
	DmaSpace &dma_;
	const QueueFormat *format_ = &extended_queue_format;
};

} // namespace c2::emu
