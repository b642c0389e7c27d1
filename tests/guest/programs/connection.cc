// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "connection.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>

namespace verbs {
namespace {

constexpr uint8_t read_depth = 4;
constexpr int ipv4_gid = 1;

void modify(ibv_qp *qp, ibv_qp_attr &attr, ibv_qp_state state, int mask)
{
	attr.qp_state = state;
	check(ibv_modify_qp(qp, &attr, mask | IBV_QP_STATE), "ibv_modify_qp");
}

} // namespace

ibv_qp_init_attr init_attr(const QpOptions &options, ibv_cq *cq)
{
	ibv_qp_init_attr attr{};
	attr.send_cq = attr.recv_cq = cq;
	attr.srq = options.srq;
	attr.qp_type = options.type;
	attr.cap.max_send_wr = attr.cap.max_recv_wr = options.depth;
	attr.cap.max_send_sge = attr.cap.max_recv_sge = options.sges;
	attr.cap.max_inline_data = options.inline_bytes;
	return attr;
}

Owned<ibv_cq> make_cq(int entries)
{
	return own(ibv_create_cq(context(), entries, nullptr, nullptr, 0), "ibv_create_cq");
}

Owned<ibv_srq> make_srq(uint32_t depth, uint32_t sges)
{
	ibv_srq_init_attr init{};
	init.attr.max_wr = depth;
	init.attr.max_sge = sges;
	return own(ibv_create_srq(pd(), &init), "ibv_create_srq");
}

void End::DestroyQp::operator()(ibv_qp *qp) const
{
	if (id)
		id->qp = nullptr;
	Destroy()(qp);
}

End::End(const QpOptions &options, rdma_cm_id *id)
	: cq_(options.cq ? nullptr : make_cq(options.cq_entries)), qp_(nullptr, DestroyQp{id})
{
	ibv_qp_init_attr attr = init_attr(options, options.cq ? options.cq : cq_.get());
	if (id)
		check(rdma_create_qp(id, pd(), &attr), "rdma_create_qp");
	qp_.reset(id ? id->qp : own(ibv_create_qp(pd(), &attr), "ibv_create_qp").release());
}

ibv_qp_state End::state() const
{
	ibv_qp_attr attr{};
	ibv_qp_init_attr init{};
	check(ibv_query_qp(qp(), &attr, IBV_QP_STATE, &init), "ibv_query_qp");
	return attr.qp_state;
}

void End::enter_error() const
{
	ibv_qp_attr attr{};
	modify(qp(), attr, IBV_QPS_ERR, 0);
}

void End::connect_by_gid(uint32_t peer, uint8_t rnr_retry) const
{
	ibv_qp_attr attr{};
	attr.port_num = 1;
	attr.qp_access_flags = remote_access | IBV_ACCESS_REMOTE_ATOMIC;
	modify(qp(), attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	attr.ah_attr = route_to(gid(ipv4_gid), ipv4_gid);
	attr.path_mtu = IBV_MTU_1024;
	attr.dest_qp_num = peer;
	attr.max_dest_rd_atomic = read_depth;
	attr.min_rnr_timer = 12;
	modify(qp(), attr, IBV_QPS_RTR,
	       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

	attr.timeout = 18;
	attr.retry_cnt = 7;
	attr.rnr_retry = rnr_retry;
	attr.max_rd_atomic = read_depth;
	modify(qp(), attr, IBV_QPS_RTS,
	       IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		       IBV_QP_MAX_QP_RD_ATOMIC);
}

void End::open_for_datagrams() const
{
	ibv_qp_attr attr{};
	attr.port_num = 1;
	attr.qkey = q_key;
	modify(qp(), attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	modify(qp(), attr, IBV_QPS_RTR, 0);
	modify(qp(), attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

int End::try_post(ibv_send_wr wr) const
{
	ibv_send_wr *bad = nullptr;
	const int result = ibv_post_send(qp(), &wr, &bad);
	if (result != 0 && bad != &wr)
		throw std::runtime_error("ibv_post_send failed without setting bad_wr");
	return result;
}

void End::post(const ibv_send_wr &wr) const
{
	check(try_post(wr), "ibv_post_send");
}

void End::post(ibv_wr_opcode opcode, ibv_sge sge, Remote target) const
{
	post(request(opcode, {&sge, 1}, target));
}

void End::receive(ibv_sge sge, uint64_t id) const
{
	ibv_recv_wr wr{.wr_id = id, .next = nullptr, .sg_list = &sge, .num_sge = 1};
	ibv_recv_wr *bad = nullptr;
	if (qp_->srq)
		check(ibv_post_srq_recv(qp_->srq, &wr, &bad), "ibv_post_srq_recv");
	else
		check(ibv_post_recv(qp(), &wr, &bad), "ibv_post_recv");
}

ibv_wc_status End::perform(const ibv_send_wr &wr) const
{
	post(wr);
	return next().status;
}

ibv_wc_status End::perform(ibv_wr_opcode opcode, ibv_sge sge, Remote target) const
{
	return perform(request(opcode, {&sge, 1}, target));
}

Address::Address(const std::string &host, uint16_t port)
{
	addrinfo *found = nullptr;
	if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), nullptr, &found) != 0)
		throw std::runtime_error("unknown host " + host);
	std::memcpy(&storage_, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
}

Address Address::local(uint16_t port, const std::string &suffix)
{
	std::array<char, 65> name{};
	check(gethostname(name.data(), name.size() - 1), "gethostname");
	return {name.data() + suffix, port};
}

rdma_conn_param parameters(std::span<const uint8_t> private_data)
{
	rdma_conn_param param{};
	param.private_data = private_data.data();
	param.private_data_len = static_cast<uint8_t>(private_data.size());
	param.responder_resources = param.initiator_depth = read_depth;
	param.retry_count = 7;
	return param;
}

CmId::CmId(rdma_cm_id *request)
	: channel_(own(rdma_create_event_channel(), "rdma_create_event_channel"))
{
	if (request)
		check(rdma_migrate_id(request, channel_.get()), "rdma_migrate_id");
	else
		check(rdma_create_id(channel_.get(), &request, nullptr, RDMA_PS_TCP),
		      "rdma_create_id");
	id_.reset(request);
}

CmId CmId::listener(Address address, int backlog)
{
	CmId id;
	check(rdma_bind_addr(id.get(), address.get()), "rdma_bind_addr");
	check(rdma_listen(id.get(), backlog), "rdma_listen");
	return id;
}

CmId CmId::resolved(Address destination, std::optional<Address> source)
{
	CmId id;
	sockaddr *from = source ? source->get() : nullptr;
	check(rdma_resolve_addr(id.get(), from, destination.get(), patience_ms / 2),
	      "rdma_resolve_addr");
	id.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
	check(rdma_resolve_route(id.get(), patience_ms / 2), "rdma_resolve_route");
	id.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

uint16_t CmId::port() const
{
	return ntohs(rdma_get_src_port(get()));
}

void CmId::connect(rdma_conn_param param) const
{
	check(rdma_connect(get(), &param), "rdma_connect");
}

void CmId::accept(rdma_conn_param param) const
{
	check(rdma_accept(get(), &param), "rdma_accept");
}

CmEvent CmId::next() const
{
	if (!readable(fd(), patience_ms))
		throw std::runtime_error("no rdma_cm event came");
	rdma_cm_event *event = nullptr;
	check(rdma_get_cm_event(channel_.get(), &event), "rdma_get_cm_event");
	const rdma_conn_param &param = event->param.conn;
	const std::span data(static_cast<const uint8_t *>(param.private_data),
			     param.private_data_len);
	CmEvent copy{.type = event->event,
		     .id = event->id,
		     .status = event->status,
		     .private_data = {data.begin(), data.end()},
		     .responder_resources = param.responder_resources,
		     .initiator_depth = param.initiator_depth};
	check(rdma_ack_cm_event(event), "rdma_ack_cm_event");
	return copy;
}

CmEvent CmId::expect(rdma_cm_event_type type) const
{
	CmEvent event = next();
	if (event.type != type)
		throw std::runtime_error(std::string(rdma_event_str(event.type)) + " with status " +
					 std::to_string(event.status) + " instead of " +
					 rdma_event_str(type));
	return event;
}

std::ostream &operator<<(std::ostream &stream, Link link)
{
	return stream << (link == Link::cm ? "cm" : "gid");
}

Pair::Pair(Link link, const QpOptions &client_options, const QpOptions &server_options)
{
	if (link == Link::gid) {
		client = std::make_unique<End>(client_options);
		server = std::make_unique<End>(server_options);
		client->connect_by_gid(server->qp()->qp_num, client_options.rnr_retry);
		server->connect_by_gid(client->qp()->qp_num, server_options.rnr_retry);
		return;
	}
	const CmId listener = CmId::listener(Address::local());
	client_id = std::make_unique<CmId>(CmId::resolved(Address::local(listener.port())));
	client = std::make_unique<End>(client_options, client_id->get());
	client_id->connect();
	server_id = std::make_unique<CmId>(listener.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
	server = std::make_unique<End>(server_options, server_id->get());
	server_id->accept();
	client_id->expect(RDMA_CM_EVENT_ESTABLISHED);
	server_id->expect(RDMA_CM_EVENT_ESTABLISHED);
}

} // namespace verbs
