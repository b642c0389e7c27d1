// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/cm_watch.h"

namespace c2::emu::roce {
namespace {

// More connects than this at once are not followed.
constexpr std::size_t max_connects = 256;

struct MadHeader {
	static constexpr u8 connection_management = 7;
	static constexpr u16 request = 0x10;
	static constexpr u16 reject = 0x12;
	static constexpr u16 reply = 0x13;

	u8 base_version;
	u8 management_class;
	Bytes<14> unused;
	Be<u16> attribute;
	Bytes<6> modifier;

	bool is(u16 message) const
	{
		return management_class == connection_management && attribute == message;
	}
};

// The start of a REQ.
struct Request {
	MadHeader header;
	Be<u32> local_id;
	Bytes<10> unused;
	Be<u16> port; // the end of rdma_cm's service id
	Bytes<16> guid_and_qkey;
	Be<u32> qp_and_resources;
};

// The start of a REJ. That of a REP is the same, up to the ids.
struct Answer {
	static constexpr u16 invalid_service_id = 8;
	static constexpr u16 consumer_reject = 28;

	MadHeader header;
	Be<u32> local_id;
	Be<u32> remote_id;
	Bytes<2> unused;
	Be<u16> reason;
};

Reason explain_reject(u16 reason, const std::string &listener)
{
	using enum FindingKind;
	if (reason == Answer::invalid_service_id)
		return because(connect_failed, "nothing listens at {}", listener);
	if (reason == Answer::consumer_reject)
		return because(connect_rejected, "the listener at {} has rejected the request",
			       listener);
	return because(connect_failed,
		       "the connection manager at {} has rejected it, for reason {}", listener,
		       reason);
}

} // namespace

void CmWatch::sent(const Scatter &datagram, u32 length, const IpAddress &destination)
{
	Bytes<sizeof(Request)> start{};
	datagram.copy_out(start.data(), 0, smaller<std::size_t>(length, start.size()));
	const auto request = from_bytes<Request>(start);
	if (request.header.is(MadHeader::reject)) {
		// The program has given up.
		if (const std::optional<Connect> connect = end(request.local_id))
			strays_.findings().abandon(connect->wait);
		return;
	}
	if (!request.header.is(MadHeader::request) || connects_.contains(request.local_id))
		return;
	if (connects_.size() == max_connects)
		strays_.findings().abandon(end(connects_.begin()->first).value_or(Connect{}).wait);

	QueuePair *qp = strays_.find_qp(request.qp_and_resources >> 8);
	Connect connect = {qp ? qp->diagnosis().owner() : Owner{}, {destination, request.port}};
	connect.wait = strays_.findings().suspect_wait(
		{because(FindingKind::no_answer, "{} has neither accepted nor rejected the request",
			 text_of(connect.listener)),
		 connect.owner, "connect: still waiting after a second"});
	connects_.emplace(request.local_id, std::move(connect));
}

void CmWatch::received(ByteView datagram)
{
	const auto answer = from_bytes<Answer>(datagram);
	const bool rejected = answer.header.is(MadHeader::reject);
	if (!rejected && !answer.header.is(MadHeader::reply))
		return;
	const std::optional<Connect> connect = end(answer.remote_id);
	if (!connect)
		return;
	strays_.findings().withdraw(connect->wait);
	if (rejected)
		strays_.findings().add({explain_reject(answer.reason, text_of(connect->listener)),
					connect->owner, "connect: rejected"});
}

std::optional<CmWatch::Connect> CmWatch::end(u32 communication_id)
{
	const auto entry = connects_.extract(communication_id);
	return entry ? std::optional(entry.mapped()) : std::nullopt;
}

} // namespace c2::emu::roce
