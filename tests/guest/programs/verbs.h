// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Owned verbs objects for tests. Whatever cannot be set up throws.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace verbs {

// How long to wait for what must come: PATIENCE_MS from the environment, or 20 seconds.
extern const int patience_ms;
// How long to wait for what must not come.
constexpr int quiet_ms = 100;

constexpr unsigned remote_access =
	IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

struct Destroy {
	void operator()(ibv_ah *ah) const;
	void operator()(ibv_comp_channel *channel) const;
	void operator()(ibv_cq *cq) const;
	void operator()(ibv_dm *dm) const;
	void operator()(ibv_mr *mr) const;
	void operator()(ibv_mw *mw) const;
	void operator()(ibv_pd *pd) const;
	void operator()(ibv_qp *qp) const;
	void operator()(ibv_srq *srq) const;
	void operator()(ibv_xrcd *xrcd) const;
	void operator()(rdma_cm_id *id) const;
	void operator()(rdma_event_channel *channel) const;
};

template <typename T>
using Owned = std::unique_ptr<T, Destroy>;

// Takes a result of 0, of an error number, or of -1 with errno set.
void check(int result, const char *what);

template <typename T>
Owned<T> own(T *object, const char *what)
{
	check(object ? 0 : -1, what);
	return Owned<T>(object);
}

bool readable(int fd, int timeout_ms);

// The guest's only device, as librdmacm has opened it.
ibv_context *context();
ibv_device_attr device_attr();
ibv_pd *pd();
// Whether it has a RoCE port, as rxe has too, and not an iWARP one.
bool is_roce();
// For a check that rxe would fail in many tests. One test then makes it regardless.
bool is_rxe();
// One of those that `rdma statistic` shows.
uint64_t port_counter(const char *name);

// While one exists, the process is an ordinary user's, with the usual 8 MiB of locked memory.
class OrdinaryUser {
public:
	OrdinaryUser();
	OrdinaryUser(const OrdinaryUser &) = delete;
	OrdinaryUser(OrdinaryUser &&) = delete;
	OrdinaryUser &operator=(const OrdinaryUser &) = delete;
	OrdinaryUser &operator=(OrdinaryUser &&) = delete;
	~OrdinaryUser();
};

ibv_gid gid(int index);
ibv_ah_attr route_to(const ibv_gid &destination, int source_index);

// Whether an asynchronous event of one of these types has come, or comes, for a QP, CQ or SRQ.
bool raised(const void *object, std::initializer_list<ibv_event_type> types,
	    int timeout_ms = patience_ms);
bool raised_error(const ibv_qp *qp);

std::optional<ibv_wc> poll_for(ibv_cq *cq, int timeout_ms);
ibv_wc completion(ibv_cq *cq);

using Bytes = std::vector<uint8_t>;

// Never zero, and without a short period.
Bytes pattern(size_t size);

// Registered memory, zero at first.
class Region {
public:
	explicit Region(size_t size, unsigned access = remote_access, ibv_pd *domain = pd());

	ibv_mr *mr() const { return mr_.get(); }
	uint64_t address(size_t offset = 0) const;
	ibv_sge sge(size_t length, size_t offset = 0) const;
	Bytes read(size_t length, size_t offset = 0) const;
	void write(const Bytes &bytes, size_t offset = 0);
	bool untouched() const;

private:
	Bytes bytes_;
	Owned<ibv_mr> mr_;
};

struct Remote {
	uint64_t address = 0;
	uint32_t key = 0;
};

Region filled(size_t length);
uint64_t word(const Region &region, size_t offset = 0);

Remote remote(const Region &region, size_t offset = 0);

// A signalled request.
ibv_send_wr request(ibv_wr_opcode opcode, std::span<ibv_sge> sges, Remote target = {});

} // namespace verbs
