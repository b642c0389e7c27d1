// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs.h"

#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace verbs {

const int patience_ms = [] {
	const char *given = std::getenv("PATIENCE_MS");
	return given ? std::stoi(given) : 20000;
}();

namespace {

// A destructor cannot throw, yet a failure to destroy must fail the test.
void destroyed(int result, const char *what)
{
	if (result == 0)
		return;
	errno = result > 0 ? result : errno;
	std::perror(what);
	std::_Exit(EXIT_FAILURE);
}

std::vector<ibv_async_event> seen;

// The union's pointers all lie in one place.
bool concerns(const ibv_async_event &event, const void *object)
{
	return event.element.qp == object;
}

// The next object may get the same address.
void forget_events(const void *object)
{
	std::erase_if(seen, [&](const ibv_async_event &event) { return concerns(event, object); });
}

} // namespace

void Destroy::operator()(ibv_ah *ah) const
{
	destroyed(ibv_destroy_ah(ah), "ibv_destroy_ah");
}

void Destroy::operator()(ibv_comp_channel *channel) const
{
	destroyed(ibv_destroy_comp_channel(channel), "ibv_destroy_comp_channel");
}

void Destroy::operator()(ibv_cq *cq) const
{
	forget_events(cq);
	destroyed(ibv_destroy_cq(cq), "ibv_destroy_cq");
}

void Destroy::operator()(ibv_dm *dm) const
{
	destroyed(ibv_free_dm(dm), "ibv_free_dm");
}

void Destroy::operator()(ibv_mr *mr) const
{
	destroyed(ibv_dereg_mr(mr), "ibv_dereg_mr");
}

void Destroy::operator()(ibv_mw *mw) const
{
	destroyed(ibv_dealloc_mw(mw), "ibv_dealloc_mw");
}

void Destroy::operator()(ibv_pd *pd) const
{
	destroyed(ibv_dealloc_pd(pd), "ibv_dealloc_pd");
}

void Destroy::operator()(ibv_qp *qp) const
{
	forget_events(qp);
	destroyed(ibv_destroy_qp(qp), "ibv_destroy_qp");
}

void Destroy::operator()(ibv_srq *srq) const
{
	forget_events(srq);
	destroyed(ibv_destroy_srq(srq), "ibv_destroy_srq");
}

void Destroy::operator()(ibv_xrcd *xrcd) const
{
	destroyed(ibv_close_xrcd(xrcd), "ibv_close_xrcd");
}

void Destroy::operator()(rdma_cm_id *id) const
{
	if (id->qp)
		(*this)(std::exchange(id->qp, nullptr));
	destroyed(rdma_destroy_id(id), "rdma_destroy_id");
}

void Destroy::operator()(rdma_event_channel *channel) const
{
	rdma_destroy_event_channel(channel);
}

void check(int result, const char *what)
{
	if (result != 0)
		throw std::system_error(result > 0 ? result : errno, std::generic_category(), what);
}

bool readable(int fd, int timeout_ms)
{
	pollfd entry{.fd = fd, .events = POLLIN, .revents = 0};
	return poll(&entry, 1, timeout_ms) == 1;
}

ibv_context *context()
{
	static ibv_context *const *const devices = rdma_get_devices(nullptr);
	if (!devices || !*devices)
		throw std::runtime_error("no RDMA device: run this in a guest of the lab");
	return *devices;
}

ibv_device_attr device_attr()
{
	ibv_device_attr attr{};
	check(ibv_query_device(context(), &attr), "ibv_query_device");
	return attr;
}

ibv_pd *pd()
{
	static const auto domain = own(ibv_alloc_pd(context()), "ibv_alloc_pd");
	return domain.get();
}

bool is_roce()
{
	return context()->device->transport_type == IBV_TRANSPORT_IB;
}

bool is_rxe()
{
	return std::string_view(ibv_get_device_name(context()->device)).starts_with("rxe");
}

uint64_t port_counter(const char *name)
{
	// Linux answers from a cache for 10 ms.
	usleep(20'000);
	const std::string device = context()->device->ibdev_path;
	uint64_t value = 0;
	if (!(std::ifstream(device + "/ports/1/hw_counters/" + name) >> value))
		throw std::runtime_error(std::string("no counter ") + name);
	return value;
}

OrdinaryUser::OrdinaryUser()
{
	constexpr uid_t nobody = 65534;
	constexpr rlimit limit{8 << 20, 8 << 20};
	pd();
	check(setrlimit(RLIMIT_MEMLOCK, &limit), "setrlimit");
	check(seteuid(nobody), "seteuid");
}

OrdinaryUser::~OrdinaryUser()
{
	destroyed(seteuid(0), "seteuid");
}

ibv_gid gid(int index)
{
	ibv_gid result{};
	check(ibv_query_gid(context(), 1, index, &result), "ibv_query_gid");
	return result;
}

ibv_ah_attr route_to(const ibv_gid &destination, int source_index)
{
	ibv_ah_attr attr{};
	attr.grh.dgid = destination;
	attr.grh.sgid_index = static_cast<uint8_t>(source_index);
	attr.grh.hop_limit = 64;
	attr.is_global = 1;
	attr.port_num = 1;
	return attr;
}

bool raised(const void *object, std::initializer_list<ibv_event_type> types, int timeout_ms)
{
	const auto wanted = [&](const ibv_async_event &event) {
		return concerns(event, object) && std::ranges::contains(types, event.event_type);
	};
	while (std::ranges::none_of(seen, wanted)) {
		if (!readable(context()->async_fd, timeout_ms))
			return false;
		check(ibv_get_async_event(context(), &seen.emplace_back()), "ibv_get_async_event");
		ibv_ack_async_event(&seen.back());
	}
	return true;
}

bool raised_error(const ibv_qp *qp)
{
	return raised(qp, {IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR});
}

std::optional<ibv_wc> poll_for(ibv_cq *cq, int timeout_ms)
{
	using Clock = std::chrono::steady_clock;
	const auto deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
	for (;;) {
		const bool late = Clock::now() > deadline;
		ibv_wc wc{};
		const int count = ibv_poll_cq(cq, 1, &wc);
		if (count < 0)
			throw std::runtime_error("ibv_poll_cq failed");
		if (count > 0)
			return wc;
		if (late)
			return std::nullopt;
		sched_yield();
	}
}

ibv_wc completion(ibv_cq *cq)
{
	const auto wc = poll_for(cq, patience_ms);
	if (!wc)
		throw std::runtime_error("no completion came");
	return *wc;
}

Bytes pattern(size_t size)
{
	Bytes bytes(size);
	for (size_t i = 0; i < size; i++)
		bytes[i] = static_cast<uint8_t>(1 + ((i + (i / 251)) % 255));
	return bytes;
}

Region::Region(size_t size, unsigned access, ibv_pd *domain)
	: bytes_(size), mr_(own(ibv_reg_mr(domain, bytes_.data(), size, access), "ibv_reg_mr"))
{
}

uint64_t Region::address(size_t offset) const
{
	return reinterpret_cast<uintptr_t>(bytes_.data()) + offset;
}

ibv_sge Region::sge(size_t length, size_t offset) const
{
	return {address(offset), static_cast<uint32_t>(length), mr_->lkey};
}

Bytes Region::read(size_t length, size_t offset) const
{
	const auto part = std::span(bytes_).subspan(offset, length);
	return {part.begin(), part.end()};
}

void Region::write(const Bytes &bytes, size_t offset)
{
	std::ranges::copy(bytes, std::span(bytes_).subspan(offset).begin());
}

bool Region::untouched() const
{
	return bytes_ == Bytes(bytes_.size());
}

Region filled(size_t length)
{
	Region region(length);
	region.write(pattern(length));
	return region;
}

uint64_t word(const Region &region, size_t offset)
{
	uint64_t value = 0;
	std::memcpy(&value, region.read(sizeof(value), offset).data(), sizeof(value));
	return value;
}

Remote remote(const Region &region, size_t offset)
{
	return {.address = region.address(offset), .key = region.mr()->rkey};
}

ibv_send_wr request(ibv_wr_opcode opcode, std::span<ibv_sge> sges, Remote target)
{
	ibv_send_wr wr{};
	wr.opcode = opcode;
	wr.send_flags = IBV_SEND_SIGNALED;
	wr.sg_list = sges.data();
	wr.num_sge = static_cast<int>(sges.size());
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = target.address;
		wr.wr.atomic.rkey = target.key;
	} else {
		wr.wr.rdma.remote_addr = target.address;
		wr.wr.rdma.rkey = target.key;
	}
	return wr;
}

} // namespace verbs
