// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/work_request.h"

#include "base/log.h"

namespace c2::emu {

using iwarp::Operation;

namespace {

Status decode_sges(ByteView list, u32 count, iwarp::Buffer &buffer)
{
	buffer.length = buffer.count = 0;
	buffer.inline_data = nullptr;
	if (count > max_sge || count > list.size() / sizeof(Sge))
		return Status::bad_work_request;

	u64 length = 0;
	for (u32 index = 0; index < count; ++index) {
		const auto sge = snapshot<Sge>(&list[index * sizeof(Sge)]);
		buffer.segments[index] = {sge.stag, sge.length, sge.address};
		length += sge.length;
	}
	buffer.count = count;
	buffer.length = u32(smaller<u64>(length, ~u32{0}));
	return buffer.length == length ? Status::ok : Status::total_length_too_large;
}

void begin(const Header &header, WorkRequest &work)
{
	work.header = header;
	work.status = Status::ok;
	work.request.solicited = work.request.invalidates = false;
	work.request.immediate.reset();
	work.request.buffer.length = work.request.buffer.count = 0;
	work.request.buffer.inline_data = nullptr;
}

void decode_data(Operation operation, const WideWork &wide, ByteView rest, WorkRequest &work)
{
	work.request.operation = operation;
	iwarp::Buffer &buffer = work.request.buffer;
	if (!(wide.header.flags & work_flag::inline_data)) {
		work.status = decode_sges(rest, wide.header.sge_count, buffer);
	} else if (operation != Operation::read && wide.length <= rest.size()) {
		buffer.length = wide.length;
		buffer.inline_data = rest.data();
	} else {
		work.status = Status::bad_work_request;
	}
}

void decode_atomic(Operation operation, ByteView rest, WorkRequest &work)
{
	const auto operands = snapshot<AtomicOperands>(rest.data());
	iwarp::Request &request = work.request;
	request.operation = operation;
	request.compare_or_add = operands.compare_or_add;
	request.swap = operands.swap;
	request.buffer.count = 1;
	request.buffer.length = sizeof(u64);
	request.buffer.segments[0] = {operands.result.stag, sizeof(u64), operands.result.address};
	if (operands.result.length != sizeof(u64))
		work.status = Status::total_length_too_large;
}

} // namespace

void decode_classic(ByteView slot, WorkRequest &work)
{
	begin(snapshot<Header>(slot.data()), work);
	iwarp::Request &request = work.request;
	const WorkId id = work.id();

	if (id >= WorkId::send && id <= WorkId::send_solicited_invalidate) {
		request.operation = Operation::send;
		request.solicited = id >= WorkId::send_solicited;
		request.invalidates =
			id == WorkId::send_invalidate || id == WorkId::send_solicited_invalidate;
		request.stag = snapshot<ClassicSend>(slot.data()).invalidate_stag;
		work.status = decode_sges(slot.subspan(sizeof(ClassicSend)), work.header.sge_count,
					  request.buffer);
	} else if (id == WorkId::write) {
		const auto write = snapshot<ClassicWrite>(slot.data());
		request.operation = Operation::write;
		request.stag = write.remote_stag;
		request.address = write.remote_address;
		work.status = decode_sges(slot.subspan(sizeof write), work.header.sge_count,
					  request.buffer);
	} else if (id == WorkId::read) {
		const auto read = snapshot<ClassicRead>(slot.data());
		request.operation = Operation::read;
		request.stag = read.remote_stag;
		request.address = read.remote_address;
		request.buffer.count = 1;
		request.buffer.length = read.length;
		request.buffer.segments[0] = {read.local_stag, read.length, read.local_address};
	} else {
		work.status = Status::bad_work_request;
	}

	if (work.header.flags & ~(work_flag::signalled | work_flag::read_fence))
		work.status = Status::bad_work_request;
	if (work.status == Status::bad_work_request)
		log("refused work request {} with flags {:#x} on a classic QP", work.header.id,
		    work.header.flags);
}

void decode_wide(ByteView slot, WorkRequest &work)
{
	const auto wide = snapshot<WideWork>(slot.data());
	const ByteView rest = slot.subspan(sizeof wide);
	begin(wide.header, work);
	iwarp::Request &request = work.request;
	request.solicited = wide.header.flags & work_flag::solicited;
	request.stag = wide.stag;
	request.address = wide.address;
	work.remote_qp = wide.remote_qp;
	work.ah = wide.ah;

	const WorkId id = work.id();
	request.invalidates = id == WorkId::send_invalidate || id == WorkId::read_invalidate;
	if (id == WorkId::send_immediate || id == WorkId::write_immediate)
		request.immediate = wide.immediate;

	switch (id) {
	case WorkId::send:
	case WorkId::send_invalidate:
	case WorkId::send_immediate:
		return decode_data(Operation::send, wide, rest, work);
	case WorkId::write:
	case WorkId::write_immediate:
		return decode_data(Operation::write, wide, rest, work);
	case WorkId::read:
	case WorkId::read_invalidate:
		return decode_data(Operation::read, wide, rest, work);
	case WorkId::compare_swap:
		return decode_atomic(Operation::compare_swap, rest, work);
	case WorkId::fetch_add:
		return decode_atomic(Operation::fetch_add, rest, work);
	case WorkId::bind:
		work.bind = snapshot<BindOperands>(rest.data());
		return;
	case WorkId::fast_register:
		work.fast = snapshot<FastRegisterOperands>(rest.data());
		return;
	case WorkId::invalidate:
		return;
	default:
		work.status = Status::bad_work_request;
	}
}

u64 decode_receive(ByteView slot, iwarp::Buffer &buffer)
{
	const auto header = snapshot<Header>(slot.data());
	decode_sges(slot.subspan(sizeof header), header.sge_count, buffer);
	return header.context;
}

} // namespace c2::emu
