// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Links and listeners on rdma_cm.
#include "address.h"
#include "send_chain.h"
#include "verbs.h"
#include "wire.h"

#include <cstring>

namespace c2link {
namespace detail {
namespace {

constexpr uint64_t receive_flag = uint64_t{1} << 32;
constexpr uint64_t empty_write_id = uint64_t{1} << 33;
constexpr uint64_t unreported_id = uint64_t{1} << 34;
constexpr int wanted_read_depth = 16;
constexpr uint8_t max_retries = 7;
constexpr uint32_t ammasso_vendor_id = 0x18b8;
// A flushed completion does not name its cause. rdma_cm usually does, a moment later.
constexpr Duration wait_for_cause = std::chrono::milliseconds(100);
constexpr Duration first_empty_write = std::chrono::milliseconds(250);
constexpr Duration last_empty_write = std::chrono::seconds(8);

bool is_iwarp(const ibv_context *device)
{
	return device->device->transport_type == IBV_TRANSPORT_IWARP;
}

// The limits on private data, which no verb reports.
Limits limits_of_device(ibv_context *device)
{
	if (!is_iwarp(device))
		return {56, 196, 148};
	// A classic AMSO1100 is the one that lacks the memory management extensions.
	ibv_device_attr attributes{};
	if (ibv_query_device(device, &attributes) == 0 &&
	    attributes.vendor_id == ammasso_vendor_id &&
	    !(attributes.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS))
		return {200, 200, 0};
	// MPA revision 2 adds four bytes, and siw, at either end, fails on more than 255 in all.
	return {251, 251, 251};
}

class VerbsLink final : public Link, private CmUser, private Queues::User {
public:
	VerbsLink(VerbsReactor &reactor, const Address &peer, Duration timeout)
		: Link(reactor), verbs_(reactor), id_(reactor.make_id(*this)), destination_(peer),
		  timeout_ms_(static_cast<int>(
			  std::min<int64_t>(timeout.count() / 1000 + 1, INT32_MAX)))
	{
		check(resolve(), "rdma_resolve_addr");
	}

	VerbsLink(VerbsReactor &reactor, rdma_cm_id *request)
		: Link(reactor), verbs_(reactor), id_(request),
		  limits_(limits_of_device(request->verbs)), phase_(Phase::requested)
	{
		id_->context = static_cast<CmUser *>(this);
	}

	Address peer() const override { return from_system(rdma_get_peer_addr(id_.get())); }
	Limits limits() const override { return limits_; }
	rdma_cm_id *id() const override { return id_.get(); }

	void create_queues(uint32_t send_depth, uint32_t receive_depth) override
	{
		ibv_device_attr device{};
		check(ibv_query_device(id_->verbs, &device), "ibv_query_device");
		if (std::cmp_greater(std::max(send_depth, receive_depth), device.max_qp_wr))
			throw Error(Reason::unsupported,
				    "the depths exceed this device's limit of " +
					    std::to_string(device.max_qp_wr) +
					    " work requests, of which c2link needs up to 6");
		may_be_siw_ = is_iwarp(id_->verbs) && device.vendor_id != ammasso_vendor_id;
		sends_empty_writes_ = phase_ == Phase::connecting && may_be_siw_ &&
				      std::cmp_less(send_depth, device.max_qp_wr);
		send_depth += sends_empty_writes_;
		queues_ = make_part<Queues>(verbs_, id_->verbs, send_depth + receive_depth,
					    static_cast<Queues::User &>(*this));
		// No verb reports how much a device takes inline, so sizes are tried in turn.
		for (const uint32_t size : {128, 80, 0}) {
			ibv_qp_init_attr attributes =
				queues_->qp_attributes(IBV_QPT_RC, send_depth, receive_depth);
			attributes.cap.max_inline_data = max_inline_ = size;
			if (rdma_create_qp(id_.get(), queues_->pd(), &attributes) == 0)
				return;
		}
		throw_errno("rdma_create_qp");
	}

	uint32_t register_local(std::span<std::byte> memory) override
	{
		return queues_->register_memory(memory, IBV_ACCESS_LOCAL_WRITE).lkey;
	}

	Remote register_for_writes(std::span<std::byte> memory) override
	{
		return {reinterpret_cast<uintptr_t>(memory.data()),
			queues_->register_memory(memory,
						 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
				.rkey};
	}

	void deregister(std::span<std::byte> memory) override
	{
		queues_->deregister_memory(memory);
	}

	void connect(Bytes private_data) override
	{
		ibv_device_attr device{};
		check(ibv_query_device(id_->verbs, &device), "ibv_query_device");
		rdma_conn_param param = parameters(private_data);
		param.responder_resources = std::min(device.max_qp_rd_atom, wanted_read_depth);
		param.initiator_depth = std::min(device.max_qp_init_rd_atom, wanted_read_depth);
		check(rdma_connect(id_.get(), &param), "rdma_connect");
		// As the initiator, siw sleeps until the peer answers. As the responder, it crashes
		// its kernel if we leave between its MPA reply and our ready-to-receive message.
		connect_must_finish_ = is_iwarp(id_->verbs);
	}

	void accept(Bytes private_data) override
	{
		if (phase_ != Phase::requested)
			throw Error(Reason::disconnected, "the caller has gone");
		rdma_conn_param param = parameters(private_data);
		phase_ = Phase::connecting;
		check(rdma_accept(id_.get(), &param), "rdma_accept");
	}

	void reject(Bytes private_data) override
	{
		if (std::exchange(phase_, Phase::ended) == Phase::requested)
			rdma_reject(id_.get(), private_data.data(),
				    static_cast<uint8_t>(private_data.size()));
	}

	void receive(std::span<const Work> buffers) override
	{
		constexpr size_t most = 32;
		std::array<ibv_sge, most> pieces;
		std::array<ibv_recv_wr, most> chain;
		while (!buffers.empty()) {
			const size_t count = std::min(buffers.size(), most);
			for (size_t i = 0; i < count; i++) {
				pieces[i] = sge_of(buffers[i]);
				chain[i] = {receive_flag | buffers[i].id,
					    i + 1 < count ? &chain[i + 1] : nullptr, &pieces[i], 1};
			}
			ibv_recv_wr *bad = nullptr;
			if (const int error = ibv_post_recv(id_->qp, chain.data(), &bad))
				post_failed(error);
			buffers = buffers.subspan(count);
		}
	}

	void send(const Work &work) override
	{
		chain_.add(IBV_WR_SEND, work.id, work, signalled_flags(work));
		post_chain();
	}

	void write(const Work &work, Remote target) override
	{
		chain_.add(IBV_WR_RDMA_WRITE, work.id, work, signalled_flags(work), target);
		post_chain();
	}

	void write_and_send(const Work &write, Remote target, const Work &send) override
	{
		// siw lends the pages of an unsignalled request to TCP, which may still read them
		// after a later request has completed.
		chain_.add(IBV_WR_RDMA_WRITE, unreported_id, write,
			   may_be_siw_ ? IBV_SEND_SIGNALED : 0, target);
		chain_.add(IBV_WR_SEND, send.id, send, signalled_flags(send));
		if (reactor().is_dispatching())
			end_of_turn_.soon();
		else
			post_chain();
	}

private:
	enum class Phase : uint8_t { requested, connecting, established, ended };

	// Linux can miss an ARP reply that comes very soon, and then looks again only at the
	// timeout. So that is short, and we ask again until the attempt's own time is up.
	int resolve()
	{
		constexpr int slice_ms = 100;
		return rdma_resolve_addr(id_.get(), nullptr, SystemAddress(destination_).get(),
					 slice_ms);
	}

	rdma_conn_param parameters(Bytes private_data) const
	{
		require(id_->qp != nullptr, "on_prepare made no QP");
		rdma_conn_param param{};
		param.private_data = private_data.data();
		param.private_data_len = static_cast<uint8_t>(private_data.size());
		// To rdma_accept these mean: as the caller asked.
		param.responder_resources = RDMA_MAX_RESP_RES;
		param.initiator_depth = RDMA_MAX_INIT_DEPTH;
		param.retry_count = param.rnr_retry_count = max_retries;
		return param;
	}

	void release() noexcept override
	{
		if (phase_ == Phase::established)
			rdma_disconnect(id_.get());
		reject({});
		if (connect_must_finish_ && queues_)
			verbs_.abandon(std::move(id_), std::move(queues_));
		id_.reset();
		queues_.reset();
	}

	unsigned signalled_flags(const Work &work) const
	{
		return IBV_SEND_SIGNALED | (work.bytes.size() <= max_inline_ ? IBV_SEND_INLINE : 0);
	}

	void post_chain()
	{
		if (const int error = chain_.post(id_->qp))
			post_failed(error);
	}

	// As the responder, siw overlooks what arrives right behind its MPA reply, until more
	// comes. So an initiator that has heard nothing sends empty Writes. On c2 it need not,
	// since the adapter delays its first message.
	void send_empty_write()
	{
		ibv_send_wr request{};
		request.wr_id = empty_write_id;
		request.opcode = IBV_WR_RDMA_WRITE;
		request.send_flags = IBV_SEND_SIGNALED;
		ibv_send_wr *bad = nullptr;
		if (sends_empty_writes_)
			ibv_post_send(id_->qp, &request, &bad);
	}

	void schedule_empty_write()
	{
		if (sends_empty_writes_ && empty_write_delay_ <= last_empty_write)
			empty_write_.start(
				std::exchange(empty_write_delay_, 2 * empty_write_delay_));
	}

	// A post usually fails on a QP that has just left its connection.
	void post_failed(int error)
	{
		fail_soon(Reason::disconnected,
			  std::string("cannot post: ") + std::strerror(std::abs(error)));
	}

	void fail_soon(Reason reason, const std::string &detail)
	{
		// A flush may come before the error that caused it.
		if (failure_.pending() &&
		    (reason == Reason::disconnected || reason_ != Reason::disconnected))
			return;
		reason_ = reason;
		detail_ = detail;
		failure_.start(reason == Reason::disconnected ? wait_for_cause : Duration());
	}

	void on_completion(const ibv_wc &wc) override
	{
		const auto id = static_cast<uint32_t>(wc.wr_id);
		const bool is_receive = wc.wr_id & receive_flag;
		// After one failure, the later completions of that queue are not passed on.
		bool &broken = is_receive ? receives_broken_ : sends_broken_;
		broken |= wc.status != IBV_WC_SUCCESS;
		sends_empty_writes_ &= !is_receive;
		if (!broken && wc.wr_id == unreported_id)
			return;
		if (!broken && is_receive)
			events()->received(id, wc.byte_len);
		else if (!broken && wc.wr_id == empty_write_id)
			schedule_empty_write();
		else if (!broken)
			events()->sent(id);
		else if (wc.status == IBV_WC_LOC_LEN_ERR)
			fail_soon(Reason::too_large,
				  "the peer sent a segment that exceeds buffer_size");
		else if (wc.status == IBV_WC_RETRY_EXC_ERR)
			fail_soon(Reason::timed_out, "the peer has stopped answering");
		else if (wc.status == IBV_WC_WR_FLUSH_ERR)
			fail_soon(Reason::disconnected, {});
		else
			fail_soon(Reason::device_error, ibv_wc_status_str(wc.status));
	}

	void on_device_lost() override { end(Reason::device_error); }

	void on_cm_event(const Event &event) override
	{
		connect_must_finish_ = false;
		switch (event.type) {
		case RDMA_CM_EVENT_ADDR_RESOLVED:
			if (rdma_resolve_route(id_.get(), timeout_ms_) != 0)
				end(Reason::unreachable);
			break;
		case RDMA_CM_EVENT_ROUTE_RESOLVED:
			limits_ = limits_of_device(id_->verbs);
			events()->routed();
			break;
		case RDMA_CM_EVENT_ESTABLISHED:
			phase_ = Phase::established;
			schedule_empty_write();
			events()->established(event.private_data);
			break;
		case RDMA_CM_EVENT_REJECTED:
			end(is_rejection(event) ? Reason::rejected : Reason::refused, {},
			    event.private_data);
			break;
		case RDMA_CM_EVENT_ADDR_ERROR:
			if (event.status == -ETIMEDOUT && resolve() == 0)
				break;
			[[fallthrough]];
		case RDMA_CM_EVENT_ROUTE_ERROR:
		case RDMA_CM_EVENT_UNREACHABLE:
		case RDMA_CM_EVENT_CONNECT_ERROR:
			end(Reason::unreachable, std::string(rdma_event_str(event.type)) + ": " +
							 std::strerror(std::abs(event.status)));
			break;
		case RDMA_CM_EVENT_DISCONNECTED:
			// What arrived before the end comes first, and so does any error behind it.
			if (queues_)
				queues_->drain();
			end(reason_, detail_);
			break;
		case RDMA_CM_EVENT_DEVICE_REMOVAL:
			end(Reason::device_removed);
			break;
		default:
			break;
		}
	}

	// On iWARP, only private data tells a rejection from a closed port.
	bool is_rejection(const Event &event) const
	{
		constexpr int consumer_reject = 28;
		return is_iwarp(id_->verbs) ? !event.private_data.empty()
					    : event.status == consumer_reject;
	}

	bool device_is_gone() const
	{
		ibv_port_attr port{};
		return id_->verbs && ibv_query_port(id_->verbs, id_->port_num, &port) != 0;
	}

	void end(Reason reason, const std::string &detail = {}, Bytes private_data = {})
	{
		if (phase_ == Phase::requested)
			phase_ = Phase::ended;
		if (!events())
			return;
		if (device_is_gone())
			events()->ended(Reason::device_removed, {}, {});
		else
			events()->ended(reason, detail, private_data);
	}

	VerbsReactor &verbs_;
	Owned<Queues> queues_;
	VerbsPtr<rdma_cm_id> id_;
	Address destination_;
	int timeout_ms_ = 0;
	Limits limits_;
	Phase phase_ = Phase::connecting;
	uint32_t max_inline_ = 0;
	bool connect_must_finish_ = false;
	bool may_be_siw_ = false;
	bool sends_empty_writes_ = false;
	Duration empty_write_delay_ = first_empty_write;
	bool sends_broken_ = false;
	bool receives_broken_ = false;
	Reason reason_ = Reason::disconnected;
	std::string detail_;
	SendChain chain_;
	Alarm end_of_turn_{*this, [this] { post_chain(); }};
	Alarm empty_write_{*this, [this] { send_empty_write(); }};
	Alarm failure_{*this, [this] { end(reason_, detail_); }};
};

class VerbsListener final : public Part, private CmUser {
public:
	VerbsListener(VerbsReactor &reactor, Address &address, int backlog,
		      Reactor::Listening events)
		: Part(reactor), verbs_(reactor), id_(reactor.make_id(*this)),
		  events_(std::move(events))
	{
		// So that connections which are still winding down do not keep a new listener out.
		int on = 1;
		rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on,
				sizeof(on));
		if (rdma_bind_addr(id_.get(), SystemAddress(address).get()) != 0 ||
		    rdma_listen(id_.get(), backlog) != 0)
			throw_errno("cannot listen on " + address.to_string());
		address.port = from_system(rdma_get_local_addr(id_.get())).port;
	}

private:
	void release() noexcept override { id_.reset(); }

	void on_cm_event(const Event &event) override
	{
		if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
			events_.on_request(make_part<VerbsLink>(verbs_, event.id),
					   event.private_data);
		else if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL)
			events_.on_lost();
	}

	VerbsReactor &verbs_;
	VerbsPtr<rdma_cm_id> id_;
	Reactor::Listening events_;
};

} // namespace

Owned<Link> VerbsReactor::dial(const Address &peer, Duration timeout)
{
	return make_part<VerbsLink>(*this, peer, timeout);
}

Owned<Part> VerbsReactor::listen(Address &address, int backlog, Listening events)
{
	return make_part<VerbsListener>(*this, address, backlog, std::move(events));
}

} // namespace detail

Limits limits_towards(const Address &peer, Layer layer)
{
	constexpr int timeout_ms = 5000;
	rdma_cm_id *id = nullptr;
	detail::check(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
	const detail::VerbsPtr<rdma_cm_id> held(id);
	if (rdma_resolve_addr(id, nullptr, detail::SystemAddress(peer).get(), timeout_ms) != 0)
		detail::throw_errno("no RDMA device leads to " + peer.to_string());
	return wire::limits_of(layer, detail::limits_of_device(id->verbs));
}

} // namespace c2link
