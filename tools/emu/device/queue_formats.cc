// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/queue_formats.h"

#include "base/event_loop.h"
#include "base/log.h"

namespace c2::emu {
namespace {

// A QP reuses one WorkRequest, which is too large to clear whole for every request.
void begin_decoding(const Header &header, WorkRequest &request)
{
	request.header = header;
	request.status = Status::ok;
	request.operation = find_operation(WorkId(header.id));
	request.solicited = false;
	request.immediate.reset();
	request.buffer.length = request.buffer.count = 0;
	request.buffer.inline_data = nullptr;
}

void set_single_segment(Buffer &buffer, const Segment &segment)
{
	buffer.count = 1;
	buffer.length = segment.length;
	buffer.segments[0] = segment;
}

Status decode_classic_operands(ByteView slot, WorkRequest &request)
{
	const auto id = WorkId(request.header.id);
	if (id >= WorkId::send && id <= WorkId::send_solicited_invalidate) {
		request.solicited = request.operation->is_solicited();
		request.stag = snapshot<ClassicSend>(slot.data()).invalidate_stag;
		return decode_sges(slot.subspan(sizeof(ClassicSend)), request.header.sge_count,
				   request.buffer);
	}
	if (id == WorkId::write) {
		const auto write = snapshot<ClassicWrite>(slot.data());
		request.stag = write.remote_stag;
		request.address = write.remote_address;
		return decode_sges(slot.subspan(sizeof write), request.header.sge_count,
				   request.buffer);
	}
	if (id == WorkId::read) {
		const auto read = snapshot<ClassicRead>(slot.data());
		request.stag = read.remote_stag;
		request.address = read.remote_address;
		set_single_segment(request.buffer,
				   {read.local_stag, read.length, read.local_address});
		return Status::ok;
	}
	return Status::bad_work_request;
}

void decode_classic(ByteView slot, WorkRequest &request)
{
	begin_decoding(snapshot<Header>(slot.data()), request);
	request.status = decode_classic_operands(slot, request);
	if (request.header.flags & ~(work_flag::signalled | work_flag::read_fence))
		request.status = Status::bad_work_request;
	if (request.status == Status::bad_work_request)
		log("refused work request {} with flags {:#x} on a classic QP", request.header.id,
		    request.header.flags);
}

void finish_classic_completion(Completion &completion)
{
	// Only a receive's completion has a length.
	if (completion.header.id != u8(WorkId::receive))
		completion.length = 0;
	const Operation *operation = find_operation(WorkId(completion.header.id));
	if (operation && operation->classic_completion)
		completion.header.id = u8(*operation->classic_completion);
	completion.flags = 0;
	completion.immediate = 0;
	completion.source_qp = 0;
	completion.cause = FindingKind::none;
}

Status decode_buffer(const ExtendedWork &work, ByteView operands, WorkRequest &request)
{
	if (!(work.header.flags & work_flag::inline_data))
		return decode_sges(operands, work.header.sge_count, request.buffer);
	if (request.operation->local_access != Access::local_read || work.length > operands.size())
		return Status::bad_work_request;
	request.buffer.length = work.length;
	request.buffer.inline_data = operands.data();
	return Status::ok;
}

Status decode_atomic(ByteView operands, WorkRequest &request)
{
	const auto atomic = snapshot<AtomicOperands>(operands.data());
	request.compare_or_add = atomic.compare_or_add;
	request.swap = atomic.swap;
	set_single_segment(request.buffer,
			   {atomic.result.stag, atomic.result.length, atomic.result.address});
	return atomic.result.length == sizeof(u64) ? Status::ok : Status::total_length_too_large;
}

Status decode_placement(const ExtendedWork &work, ByteView operands, WorkRequest &request)
{
	if (request.operation->id == WorkId::flush) {
		request.flush_length = work.length;
		request.flush = snapshot<FlushOperands>(operands.data());
		return Status::ok;
	}
	request.buffer.length = work.length;
	request.buffer.inline_data = operands.data();
	return work.length == sizeof(u64) ? Status::ok : Status::total_length_too_large;
}

void decode_roce(ByteView slot, WorkRequest &request)
{
	const auto work = snapshot<ExtendedWork>(slot.data());
	const ByteView operands = slot.subspan(sizeof work);
	begin_decoding(work.header, request);
	const Operation *operation = request.operation;
	// This format asks for a solicited event with a flag, and has no ids for it.
	if (!operation || operation->is_solicited()) {
		request.status = Status::bad_work_request;
		return;
	}

	request.solicited = work.header.flags & work_flag::solicited;
	request.stag = work.stag;
	request.address = work.address;
	request.remote_qp = work.remote_qp;
	request.ah = work.ah;
	if (operation->has_immediate())
		request.immediate = work.immediate;

	if (operation->is_atomic())
		request.status = decode_atomic(operands, request);
	else if (operation->is_placement())
		request.status = decode_placement(work, operands, request);
	else if (!operation->is_local())
		request.status = decode_buffer(work, operands, request);
	else if (operation->id == WorkId::bind)
		request.bind = snapshot<BindOperands>(operands.data());
	else if (operation->id == WorkId::fast_register)
		request.fast = snapshot<FastRegisterOperands>(operands.data());
}

void decode_extended(ByteView slot, WorkRequest &request)
{
	decode_roce(slot, request);
	if (request.operation && request.operation->is_placement())
		request.status = Status::bad_work_request;
}

void finish_extended_completion(Completion &completion)
{
	completion.timestamp = adapter_clock();
}

} // namespace

const QueueFormat classic_queue_format = {.decode_request = decode_classic,
					  .finish_completion = finish_classic_completion,
					  .has_status_bytes = false,
					  .state_before_idle = QpState::error};

const QueueFormat extended_queue_format = {.decode_request = decode_extended,
					   .finish_completion = finish_extended_completion,
					   .has_status_bytes = true,
					   .state_before_idle = QpState::reset};

const QueueFormat roce_queue_format = {.decode_request = decode_roce,
				       .finish_completion = finish_extended_completion,
				       .has_status_bytes = true,
				       .state_before_idle = QpState::reset,
				       .has_infiniband_states = true};

u64 adapter_clock()
{
	return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

} // namespace c2::emu
