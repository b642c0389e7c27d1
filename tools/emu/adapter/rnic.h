/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The open RNIC: owns the verbs objects, and carries out the requests on them.
#pragma once

#include "adapter/census.h"
#include "adapter/connected_qp.h"
#include "adapter/datagram_qp.h"
#include "adapter/switchboard.h"

namespace c2::emu {

class Rnic : Pinned {
public:
	static constexpr u32 handle = 0x52;

	static Answer<std::unique_ptr<Rnic>> open(const Hardware &hardware,
						  const request::RnicOpen &request);
	Rnic(const Hardware &hardware, bool extended, u64 context);
	~Rnic();

	bool extended() const { return services_.extended; }
	// Carries out a request and replies. Returns false if it does not know the id.
	bool execute(ByteView message);
	void ring(u32 page, u32 queue) const { services_.queues.ring(page, queue); }

	Census census() const;
	// Injected faults.
	void reset_connections();
	void fail_qps();
	void report_fatal_error();

private:
	template <typename... Requests>
	bool execute_any_of(ByteView message);
	template <typename Request>
	void execute_as(ByteView message);

	// rnic.cc: the adapter as a whole.
	Answer<> open_ports();
	Answer<request::RnicQuery::Reply> serve(const request::RnicQuery &request) const;
	Answer<extended::Query::Reply> serve(const extended::Query &request) const;
	Answer<extended::ReadCounters::Reply> serve(const extended::ReadCounters &request) const;
	Answer<> serve(const extended::SetNoticeMap &request) const;
	Answer<> serve(const request::SetConfiguration &request) const;
	Answer<> serve(const extended::SetAddress &request) const;
	Answer<> serve(const extended::SetRoute &request) const;
	Answer<> serve(const extended::SetMtu &request) const;

	// rnic_memory.cc
	Answer<request::MrRegister::Reply> serve(const request::MrRegister &request,
						 ByteView pages);
	Answer<> serve(const request::PageList &request, ByteView pages);
	Answer<> serve(const request::StagDeallocate &request);
	Answer<extended::StagReply> serve(const extended::MrRegister &request);
	Answer<> serve(const extended::MorePages &request);
	Answer<> serve(const extended::SwapStags &request);
	Answer<extended::StagReply> serve(const extended::StagAllocate &request);

	// rnic_queues.cc
	Answer<request::CqCreate::Reply> serve(const request::CqCreate &request);
	Answer<request::CqCreate::Reply> serve(const extended::CqCreate &request);
	Answer<> serve(const extended::CqResize &request);
	Answer<> serve(const request::CqDestroy &request);
	Answer<extended::SrqCreate::Reply> serve(const extended::SrqCreate &request);
	Answer<extended::SrqLimit::Reply> serve(const extended::SrqLimit &request);
	Answer<> serve(const extended::SrqResize &request);
	Answer<> serve(const extended::SrqDestroy &request);
	Answer<request::QpCreate::Reply> serve(const request::QpCreate &request);
	Answer<extended::QpCreate::Reply> serve(const extended::QpCreate &request);
	Answer<request::QpModify::Reply> serve(const request::QpModify &request);
	Answer<> serve(const extended::QpModify &request);
	Answer<> serve(const request::QpDestroy &request);
	request::CqCreate::Reply add(std::unique_ptr<CompletionWriter> cq);
	QueuePair &add(std::unique_ptr<QueuePair> qp);
	std::optional<WorkQueuePlace> allocate_queue(u32 slot_count, u32 slot_size);
	std::optional<WorkQueuePlace> borrow_queue(const QueueShape &shape, u32 min_slot_size,
						   u32 page);

	// rnic_connections.cc
	Answer<> serve(const request::Connect &request, ByteView private_data);
	Answer<> serve(const extended::Connect &request);
	Answer<request::ListenCreate::Reply> serve(const request::ListenCreate &request);
	Answer<request::ListenCreate::Reply> serve(const extended::Listen &request);
	Answer<> serve(const request::ListenDestroy &request);
	Answer<> serve(const request::Accept &request, ByteView private_data);
	Answer<extended::Accept::Reply> serve(const extended::Accept &request);
	Answer<> serve(const request::Reject &request);
	Answer<> serve(const extended::Reject &request);
	Answer<extended::AhCreate::Reply> serve(const extended::AhCreate &request);
	Answer<extended::AhQuery::Reply> serve(const extended::AhQuery &request);
	Answer<> serve(const extended::AhDestroy &request);
	Answer<> serve(const extended::Membership &request);
	Answer<ConnectedQp *> connectable(u32 qp) const;
	Answer<> accept(ConnectedQp &qp, u32 request, u32 ord, u32 ird, ByteView private_data);
	void pair(iwarp::Call call);

	template <typename T>
	using Objects = std::unordered_map<u32, std::unique_ptr<T>>;

	template <typename T>
	static T *find(const Objects<T> &objects, u32 key)
	{
		const auto entry = objects.find(key);
		return entry == objects.end() ? nullptr : entry->second.get();
	}

	// Each member may use those above it.
	Services services_;
	std::unique_ptr<DatagramPort> datagram_port_;
	AddressHandles address_handles_;
	Objects<CompletionWriter> cqs_;
	Objects<ReceiveReader> srqs_;
	Objects<QueuePair> qps_;
	std::unordered_map<u32, QueuePair *> qps_by_number_;
	Switchboard switchboard_;
	std::unique_ptr<iwarp::Acceptor> pairing_port_;
	u32 last_address_handle_ = 0;
	u64 last_qp_serial_ = 0;
};

// A request with context 0 gets no reply.
template <typename Reply>
void send_reply(Mailbox &mailbox, const Header &request, Status status, Reply reply = {})
{
	reply.header = {.id = request.id, .status = status, .context = request.context};
	if (request.context)
		mailbox.reply(bytes_of(reply));
}

} // namespace c2::emu
