// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The real network: libibverbs and librdmacm behind one epoll descriptor.
#pragma once

#include "link.h"

#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <list>

namespace c2link::detail {

// Throws the Error that best fits errno.
[[noreturn]] void throw_errno(const std::string &action);

template <typename T>
T *checked(T *object, const char *action)
{
	if (!object)
		throw_errno(action);
	return object;
}

// For calls that return either an errno or -1.
void check(int result, const char *action);

struct Destroy {
	void operator()(rdma_event_channel *channel) const { rdma_destroy_event_channel(channel); }
	void operator()(rdma_cm_id *id) const;
	void operator()(ibv_pd *pd) const { ibv_dealloc_pd(pd); }
	void operator()(ibv_mr *mr) const { ibv_dereg_mr(mr); }
	void operator()(ibv_comp_channel *channel) const;
	void operator()(ibv_cq *cq) const { ibv_destroy_cq(cq); }
	void operator()(ibv_qp *qp) const { ibv_destroy_qp(qp); }
	void operator()(ibv_ah *ah) const { ibv_destroy_ah(ah); }
};

template <typename T>
using VerbsPtr = std::unique_ptr<T, Destroy>;

class Descriptor {
public:
	Descriptor(int fd, const char *action) : fd_(fd) { check(fd < 0 ? -1 : 0, action); }
	Descriptor(const Descriptor &) = delete;
	Descriptor &operator=(const Descriptor &) = delete;
	~Descriptor() { close(fd_); }
	int get() const { return fd_; }

private:
	int fd_;
};

// An rdma_cm id's context.
class CmUser {
public:
	struct Event {
		rdma_cm_event_type type;
		int status;
		rdma_cm_id *id;
		std::vector<std::byte> private_data;
	};

	virtual void on_cm_event(const Event &event) = 0;

protected:
	~CmUser() = default;
};

class VerbsReactor;

// The PD, memory regions and CQ of one QP. The QP must be destroyed before them.
// Each QP has its own PD, so that one peer cannot use the keys that another was given.
class Queues final : public Part {
public:
	class User {
	public:
		virtual void on_completion(const ibv_wc &wc) = 0;
		virtual void on_device_lost() = 0;

	protected:
		~User() = default;
	};

	Queues(VerbsReactor &reactor, ibv_context *device, uint32_t entries, User &user);

	ibv_pd *pd() const { return pd_.get(); }
	ibv_qp_init_attr qp_attributes(ibv_qp_type type, uint32_t send_depth,
				       uint32_t receive_depth) const;
	const ibv_mr &register_memory(std::span<std::byte> memory, unsigned access);
	void deregister_memory(std::span<std::byte> memory);

	// Passes on a batch of completions, and returns how many.
	int poll();
	// Passes on what the queue holds now.
	void drain();
	void take_event();
	// Asks for an event, and returns whether there were completions that will not cause one.
	bool arm();
	// Stops passing on completions, and deregisters the user's memory.
	void detach_user() noexcept;

private:
	void release() noexcept override;

	VerbsReactor &verbs_;
	User &user_;
	uint32_t entries_;
	VerbsPtr<ibv_pd> pd_;
	VerbsPtr<ibv_comp_channel> channel_;
	VerbsPtr<ibv_cq> cq_;
	std::vector<VerbsPtr<ibv_mr>> regions_;
	bool armed_ = false;
	bool detached_ = false;
};

class VerbsReactor final : public Reactor {
public:
	VerbsReactor();

	int fd() const override { return epoll_.get(); }
	Time now() const override;
	uint64_t random() override;
	bool locks_any_memory() const override;
	Owned<Link> dial(const Address &peer, Duration timeout) override;
	Owned<Part> listen(Address &address, int backlog, Listening events) override;

	VerbsPtr<rdma_cm_id> make_id(CmUser &user);
	// Takes over a connect that cannot be cancelled, and destroys it once it has ended.
	void abandon(VerbsPtr<rdma_cm_id> id, Owned<Queues> queues);
	void add(Queues &queues, int fd);
	void remove(Queues &queues, int fd);

private:
	struct Abandoned final : CmUser {
		Abandoned(VerbsReactor &owner, Owned<Queues> its_queues,
			  VerbsPtr<rdma_cm_id> its_id)
			: reactor(owner), queues(std::move(its_queues)), id(std::move(its_id))
		{
		}
		void on_cm_event(const Event &event) override;

		VerbsReactor &reactor;
		Owned<Queues> queues;
		VerbsPtr<rdma_cm_id> id;
	};

	bool poll(PollMode mode) override;
	void wake_at(Time time) override;
	void watch(int fd, void *token);
	void take_cm_events();

	Descriptor epoll_;
	Descriptor timer_;
	Time timer_set_for_ = Time::max();
	VerbsPtr<rdma_event_channel> cm_; // Opened at first use, so that a loop needs no device.
	std::vector<Queues *> queues_;
	std::list<Abandoned> abandoned_;
	bool spun_ = false;
};

} // namespace c2link::detail
