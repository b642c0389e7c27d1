// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// UD QPs, and the inquiries that share their UDP port.
#include <fcntl.h>
#include <fstream>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>

#include <c2/completion_queue.h>

#include "wire_fixture.h"

namespace c2::test {
namespace {

// A link, 192.0.2.0/24, on which nobody answers ARP. Without `ethernet` it has no ARP, and the
// test can read the IP packets.
class EmptyLink {
public:
	explicit EmptyLink(bool ethernet)
		: fd_(emu::must(open("/dev/net/tun", O_RDWR | O_NONBLOCK), "open /dev/net/tun"))
	{
		const emu::Fd control(socket(AF_INET, SOCK_DGRAM, 0));
		ifreq request = {.ifr_ifrn = {"empty"}};
		request.ifr_flags = (ethernet ? IFF_TAP : IFF_TUN) | IFF_NO_PI;
		emu::must(ioctl(fd_.get(), TUNSETIFF, &request), "create an interface");
		for (const auto &[call, value] :
		     {std::pair(SIOCSIFADDR, network + 1), std::pair(SIOCSIFNETMASK, 0xffffff00)}) {
			request.ifr_addr =
				std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, {htonl(value)}});
			emu::must(ioctl(control.get(), call, &request), "set an address");
		}
		request.ifr_flags = IFF_UP;
		emu::must(ioctl(control.get(), SIOCSIFFLAGS, &request), "bring an interface up");
	}

	static IpAddress address(u32 host) { return IpAddress::from_ipv4(network + host); }
	int fd() const { return fd_.get(); }

private:
	static constexpr u32 network = 0xc0000200;

	emu::Fd fd_;
};

// Only processes get UD QPs, so this maps its queues as the provider does. One page of memory
// holds the CQ, and the next two the data.
class UserUdQp {
public:
	explicit UserUdQp(c2_host &host) : host_(host) {}
	~UserUdQp()
	{
		if (qp_)
			c2_qp_destroy(qp_);
		if (mr_) {
			EXPECT_EQ(c2_mr_destroy(mr_), 0);
		}
		if (cq_)
			c2_cq_destroy(cq_);
		if (pd)
			c2_pd_destroy(pd);
		if (context_)
			c2_context_destroy(context_);
		if (memory_.cpu)
			c2_dma_free(&host_, &memory_);
	}

	void create()
	{
		ASSERT_EQ(c2_dma_alloc(&host_, 3 * page, &memory_), 0);
		c2_page_source pages = {memory_.bus};
		const c2_pinned cq_memory = {0, page, page, 0, 1, &pages};
		const c2_pinned data_memory = {0, 2 * page, page, 0, 2, &pages};
		ASSERT_EQ(c2_context_create(host_.adapter, &context_), 0);
		ASSERT_EQ(c2_pd_create(host_.adapter, context_, &pd), 0);
		ASSERT_EQ(c2_cq_create(host_.adapter, context_, depth, 0, &cq_memory,
				       &notifications_, &cq_),
			  0);
		ASSERT_EQ(c2_mr_register(pd, &data_memory, C2_ACCESS_LOCAL_WRITE, &mr_), 0);
		const c2_qp_init init = {cq_, cq_, nullptr, C2_QPT_UD, true, depth, 1, 0, depth, 1};
		ASSERT_EQ(c2_qp_create(pd, &init, this, &qp_), 0);

		const c2_pages *queue_pages = c2_qp_describe(qp_, &info_);
		const auto map = [&](const c2_queue_info &queue, WorkRecord *records) {
			return WorkQueueMemory{index_block(queue_pages->offset + queue.index_block),
					       queue.slot_count, queue.slot_size, queue.max_sge,
					       records};
		};
		queues_.send =
			SendQueue(map(info_.sq, send_records_.data()), QpType::datagram, true);
		queues_.receive = ReceiveQueue(map(info_.rq, receive_records_.data()));
		completions_ = {static_cast<u8 *>(memory_.cpu), depth + 1,
				index_block(c2_cq_pages(cq_)->offset), true};
		for (const u32 state : {C2_QPS_RTR, C2_QPS_RTS}) {
			const c2_qp_attr attr = {.state = state};
			ASSERT_EQ(c2_qp_modify(qp_, &attr, C2_QP_STATE), 0);
		}
	}

	u32 number() const { return info_.number; }
	const u8 *data() const { return static_cast<u8 *>(memory_.cpu) + page; }

	void send(u32 handle, u32 remote_qp, u32 length)
	{
		const c2_sge sge = {0, length, c2_mr_key(mr_)};
		const c2_send_wr wr = {.sges = &sge,
				       .sge_count = 1,
				       .opcode = C2_WR_SEND,
				       .datagram = {handle, remote_qp}};
		ASSERT_EQ(queues_.send.post_extended(wr), PostResult::ok);
		queues_.send.publish();
		c2_doorbell_write(&host_, c2_context_doorbell(context_)->offset,
				  info_.sq.queue_index);
	}

	void receive(u32 length)
	{
		const c2_sge sge = {0, length, c2_mr_key(mr_)};
		ASSERT_EQ(queues_.receive.post(0, {&sge, 1}), PostResult::ok);
		queues_.receive.publish();
	}

	c2_wc completion()
	{
		c2_wc wc = {};
		EXPECT_TRUE(host_.run_until(
			[&] { return completions_.poll(wc, [&](u32) { return &queues_; }); }));
		return wc;
	}

	c2_pd *pd = nullptr;

private:
	static constexpr u32 page = 4096;
	static constexpr u32 depth = 8;

	IndexBlock *index_block(u64 offset) const
	{
		return reinterpret_cast<IndexBlock *>(host_.device.ram().at(offset));
	}

	c2_host &host_;
	c2_dma memory_{};
	c2_context *context_ = nullptr;
	c2_cq *cq_ = nullptr;
	c2_mr *mr_ = nullptr;
	c2_qp *qp_ = nullptr;
	int notifications_ = 0;
	c2_qp_info info_{};
	std::array<WorkRecord, depth + 1> send_records_{};
	std::array<WorkRecord, depth + 1> receive_records_{};
	QpQueues queues_;
	CompletionQueue<u8 *> completions_;
};

class Datagrams : public WireTest {
protected:
	static constexpr u32 route_header = 40;
	static constexpr IpAddress own_address = IpAddress::from_ipv4(INADDR_LOOPBACK);

	void SetUp() override
	{
		WireTest::SetUp();
		for (UserUdQp *end : {&sender, &receiver})
			ASSERT_NO_FATAL_FAILURE(end->create());
	}

	void TearDown() override
	{
		for (const u32 handle : handles)
			c2_ah_destroy(host.adapter, handle);
		WireTest::TearDown();
	}

	u32 handle_for(const IpAddress &destination, u8 traffic_class = 0)
	{
		c2_path path = {.traffic_class = traffic_class};
		std::ranges::copy(own_address.bytes, path.source);
		std::ranges::copy(destination.bytes, path.destination);
		EXPECT_EQ(c2_ah_create(sender.pd, &path, &handles.emplace_back()), 0);
		return handles.back();
	}

	u32 send(u32 handle, u32 length)
	{
		sender.send(handle, receiver.number(), length);
		return sender.completion().status;
	}

	UserUdQp sender{host};
	UserUdQp receiver{host};
	std::vector<u32> handles;
};

TEST_F(Datagrams, OneAboveThePortsMtuFailsAtTheSender)
{
	const u32 handle = handle_for(own_address);
	ASSERT_EQ(c2_network_set_mtu(host.adapter, 2048 + 112), 0);
	EXPECT_EQ(send(handle, 2048), C2_WC_SUCCESS);
	ASSERT_EQ(c2_network_set_mtu(host.adapter, 2048 + 111), 0);
	EXPECT_EQ(send(handle, 1024), C2_WC_SUCCESS);
	EXPECT_EQ(send(handle, 1025), C2_WC_LOC_LEN_ERR);
}

TEST_F(Datagrams, OneAboveThePortsMtuIsDroppedByTheReceiver)
{
	ASSERT_EQ(c2_network_set_mtu(host.adapter, 1500), 0);
	receiver.receive(route_header + 1024);
	const emu::Fd other(socket(AF_INET6, SOCK_DGRAM, 0));
	const sockaddr_in6 to = emu::net::socket_address({own_address, adapter_port}, host.network);
	for (const u32 length : {1025, 1024}) {
		std::vector<u8> packet = hex("63327531 00 00 0000");
		emu::append(packet, bytes(Be<u32>(receiver.number())));
		packet.resize(64 + length);
		ASSERT_GT(sendto(other.get(), packet.data(), packet.size(), 0,
				 reinterpret_cast<const sockaddr *>(&to), sizeof to),
			  0);
	}
	const c2_wc wc = receiver.completion();
	EXPECT_EQ(std::tuple(wc.status, wc.byte_len),
		  std::tuple(C2_WC_SUCCESS, route_header + 1024));
	EXPECT_EQ(wire().counters[Counter::datagrams_dropped], 1U);
}

TEST_F(Datagrams, TheTrafficClassIsInTheRouteHeader)
{
	receiver.receive(route_header + 8);
	ASSERT_EQ(send(handle_for(own_address, 0xb8), 8), C2_WC_SUCCESS);
	ASSERT_EQ(receiver.completion().status, C2_WC_SUCCESS);
	EXPECT_EQ(bytes_at(receiver.data(), 4), hex("6b800000"));
}

TEST_F(Datagrams, TheTrafficClassIsInTheIpHeader)
{
	const EmptyLink link(false);
	ASSERT_EQ(send(handle_for(EmptyLink::address(2), 0xb8), 8), C2_WC_SUCCESS);
	// The kernel's own packets on a new link are IPv6.
	Bytes<2> start{};
	ASSERT_TRUE(host.run_until([&] {
		return read(link.fd(), start.data(), start.size()) > 0 && start[0] == 0x45;
	}));
	EXPECT_EQ(start[1], 0xb8);
}

class AbsentHosts : public Datagrams {
protected:
	void SetUp() override
	{
		Datagrams::SetUp();
		// Packets then wait for ARP for longer than the test runs.
		std::ofstream interval("/proc/sys/net/ipv4/neigh/empty/retrans_time_ms");
		ASSERT_TRUE(interval << 3'600'000 << std::flush);
	}

	void expect_an_inquiry_to_be_answered()
	{
		connect_a_to_b();
		ASSERT_EQ(b.receive(1), 0);
		ASSERT_EQ(a.post({.opcode = C2_WR_SEND_WITH_IMM}, a.sge(8)), 0);
		EXPECT_EQ(a.completion().status, C2_WC_SUCCESS);
	}

	EmptyLink link{true};
};

TEST_F(AbsentHosts, DatagramsToThemHoldUpNeitherOthersNorInquiries)
{
	const std::array absent = {handle_for(EmptyLink::address(2)),
				   handle_for(EmptyLink::address(3)),
				   handle_for(EmptyLink::address(4))};
	for (unsigned count = 0; count < 500; ++count) {
		ASSERT_EQ(send(absent[count % absent.size()], 1024), C2_WC_SUCCESS);
		ASSERT_FALSE(HasFailure());
	}
	receiver.receive(route_header + 8);
	ASSERT_EQ(send(handle_for(own_address), 8), C2_WC_SUCCESS);
	EXPECT_EQ(receiver.completion().byte_len, route_header + 8);
	expect_an_inquiry_to_be_answered();
}

TEST_F(AbsentHosts, ConnectsToThemDoNotHoldUpOtherInquiries)
{
	// Each connect sends an inquiry at once.
	for (u32 count = 0; count < 500; ++count) {
		c2_cm_addresses place = {{}, {.port = port}};
		std::ranges::copy(EmptyLink::address(2 + count % 3).bytes, place.remote.address);
		const c2_cm_params offer = a.offer();
		ASSERT_EQ(c2_cm_connect(host.adapter, &a.id, &place, &offer), 0);
		move_to(a, C2_QPS_RESET);
		move_to(a, C2_QPS_INIT);
	}
	a.id.events.clear();
	expect_an_inquiry_to_be_answered();
}

} // namespace
} // namespace c2::test
