// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include <cstring>

namespace c2link {
namespace detail {
namespace {

constexpr int batch = 32;

Reason reason_for(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return Reason::refused;
	case ECONNRESET:
	case EPIPE:
		return Reason::disconnected;
	case ETIMEDOUT:
		return Reason::timed_out;
	case ENODEV:
	case ENOENT:
	case EADDRNOTAVAIL:
	case ENETDOWN:
	case ENETUNREACH:
	case EHOSTUNREACH:
		return Reason::unreachable;
	case EADDRINUSE:
		return Reason::address_in_use;
	case ENOMEM:
	case ENOSPC:
	case EMFILE:
	case ENFILE:
		return Reason::no_resources;
	case EAFNOSUPPORT:
	case EOPNOTSUPP:
		return Reason::unsupported;
	default:
		return Reason::device_error;
	}
}

void make_nonblocking(int fd)
{
	check(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "fcntl");
}

} // namespace

void throw_errno(const std::string &action)
{
	const int error = errno;
	throw Error(reason_for(error), action + ": " + std::strerror(error));
}

void check(int result, const char *action)
{
	if (result > 0)
		errno = result;
	if (result != 0)
		throw_errno(action);
}

// On iWARP, destroying an id waits for its connect to end, which destroying the QP may bring about.
void Destroy::operator()(rdma_cm_id *id) const
{
	if (id->qp)
		rdma_destroy_qp(id);
	rdma_destroy_id(id);
}

// Once its device is removed, libibverbs destroys nothing. The descriptor at least need not leak.
void Destroy::operator()(ibv_comp_channel *channel) const
{
	if (ibv_destroy_comp_channel(channel) != 0)
		close(channel->fd);
}

VerbsReactor::VerbsReactor()
	: epoll_(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"),
	  timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create")
{
	watch(timer_.get(), &timer_);
}

Time VerbsReactor::now() const
{
	return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
}

bool VerbsReactor::locks_any_memory() const
{
	rlimit limit{};
	return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

uint64_t VerbsReactor::random()
{
	uint64_t number = 0;
	while (getrandom(&number, sizeof(number), 0) < 0)
		if (errno != EINTR)
			throw_errno("getrandom");
	return number;
}

void VerbsReactor::wake_at(Time time)
{
	if (time >= timer_set_for_)
		return;
	timer_set_for_ = time;
	// Zero would stop the timer.
	const int64_t micros = std::max<int64_t>(time.time_since_epoch().count(), 1);
	const itimerspec setting{{}, {micros / 1'000'000, micros % 1'000'000 * 1000}};
	check(timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr),
	      "timerfd_settime");
}

void VerbsReactor::watch(int fd, void *token)
{
	make_nonblocking(fd);
	epoll_event event{EPOLLIN, {token}};
	check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

VerbsPtr<rdma_cm_id> VerbsReactor::make_id(CmUser &user)
{
	if (!cm_) {
		VerbsPtr<rdma_event_channel> channel(checked(
			rdma_create_event_channel(),
			"cannot open rdma_cm (is there an RDMA device, and is rdma_ucm loaded?)"));
		watch(channel->fd, &cm_);
		cm_ = std::move(channel);
	}
	rdma_cm_id *id = nullptr;
	check(rdma_create_id(cm_.get(), &id, &user, RDMA_PS_TCP), "rdma_create_id");
	return VerbsPtr<rdma_cm_id>(id);
}

void VerbsReactor::abandon(VerbsPtr<rdma_cm_id> id, Owned<Queues> queues)
{
	queues->detach_user();
	Abandoned &call = abandoned_.emplace_back(*this, std::move(queues), std::move(id));
	call.id->context = static_cast<CmUser *>(&call);
}

void VerbsReactor::Abandoned::on_cm_event(const Event &event)
{
	if (event.type == RDMA_CM_EVENT_ESTABLISHED)
		rdma_disconnect(id.get());
	reactor.abandoned_.remove_if([this](const Abandoned &each) { return &each == this; });
}

void VerbsReactor::add(Queues &queues, int fd)
{
	watch(fd, &queues);
	queues_.push_back(&queues);
}

void VerbsReactor::remove(Queues &queues, int fd)
{
	epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
	std::erase(queues_, &queues);
}

bool VerbsReactor::poll(PollMode mode)
{
	bool worked = false;
	if (mode == PollMode::cqs_only) {
		spun_ = true;
		// A handler may change the list, and whatever that makes us skip gets the next
		// spin.
		for (size_t i = 0; i < queues_.size(); i++)
			worked |= queues_[i]->poll() > 0;
		return worked;
	}
	if (mode != PollMode::unarmed && std::exchange(spun_, false))
		for (Queues *queues : std::vector(queues_))
			worked |= queues->arm();

	std::array<epoll_event, batch> events;
	const int count = epoll_wait(epoll_.get(), events.data(), batch,
				     mode == PollMode::blocking && !worked ? -1 : 0);
	if (count < 0 && errno != EINTR)
		throw_errno("epoll_wait");
	for (const epoll_event &event : std::span(events).first(std::max(count, 0))) {
		if (event.data.ptr == &cm_) {
			take_cm_events();
		} else if (event.data.ptr == &timer_) {
			uint64_t expiries = 0;
			if (read(timer_.get(), &expiries, sizeof(expiries)) > 0)
				timer_set_for_ = Time::max();
		} else {
			auto *queues = static_cast<Queues *>(event.data.ptr);
			queues->take_event();
			if (mode != PollMode::unarmed)
				queues->arm();
		}
	}
	return worked || count > 0;
}

// Each event is acknowledged before it is handled, or destroying its id would wait for ever.
void VerbsReactor::take_cm_events()
{
	rdma_cm_event *event = nullptr;
	for (int i = 0; i < batch && rdma_get_cm_event(cm_.get(), &event) == 0; i++) {
		const rdma_conn_param &param = event->param.conn;
		const Bytes data(static_cast<const std::byte *>(param.private_data),
				 param.private_data ? param.private_data_len : 0);
		const CmUser::Event copy{
			event->event, event->status, event->id, {data.begin(), data.end()}};
		auto *user = static_cast<CmUser *>(event->id->context);
		rdma_ack_cm_event(event);
		user->on_cm_event(copy);
	}
}

Queues::Queues(VerbsReactor &reactor, ibv_context *device, uint32_t entries, User &user)
	: Part(reactor), verbs_(reactor), user_(user), entries_(entries),
	  pd_(checked(ibv_alloc_pd(device), "ibv_alloc_pd")),
	  channel_(checked(ibv_create_comp_channel(device), "ibv_create_comp_channel")),
	  cq_(checked(ibv_create_cq(device, static_cast<int>(entries), nullptr, channel_.get(), 0),
		      "ibv_create_cq"))
{
	check(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq");
	armed_ = true;
	verbs_.add(*this, channel_->fd);
}

void Queues::detach_user() noexcept
{
	if (!std::exchange(detached_, true))
		verbs_.remove(*this, channel_->fd);
	regions_.clear();
}

void Queues::release() noexcept
{
	detach_user();
	cq_.reset();
	channel_.reset();
	pd_.reset();
}

ibv_qp_init_attr Queues::qp_attributes(ibv_qp_type type, uint32_t send_depth,
				       uint32_t receive_depth) const
{
	ibv_qp_init_attr attributes{};
	attributes.send_cq = attributes.recv_cq = cq_.get();
	attributes.cap = {send_depth, receive_depth, 1, 1, 0};
	attributes.qp_type = type;
	return attributes;
}

const ibv_mr &Queues::register_memory(std::span<std::byte> memory, unsigned access)
{
	VerbsPtr<ibv_mr> region(ibv_reg_mr(pd_.get(), memory.data(), memory.size(), access));
	if (!region)
		throw_errno("cannot register " + std::to_string(memory.size()) +
			    " bytes (see ulimit -l)");
	return *regions_.emplace_back(std::move(region));
}

void Queues::deregister_memory(std::span<std::byte> memory)
{
	std::erase_if(regions_, [&](const auto &region) { return region->addr == memory.data(); });
}

int Queues::poll()
{
	if (detached_)
		return 0;
	std::array<ibv_wc, batch> completions;
	const int count = ibv_poll_cq(cq_.get(), batch, completions.data());
	if (count < 0)
		user_.on_device_lost();
	for (int i = 0; i < count && !detached_; i++)
		user_.on_completion(completions[i]);
	return std::max(count, 0);
}

void Queues::drain()
{
	for (uint32_t taken = 0; taken < entries_ && poll() == batch;)
		taken += batch;
}

void Queues::take_event()
{
	if (detached_)
		return;
	ibv_cq *cq = nullptr;
	void *context = nullptr;
	if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) {
		ibv_ack_cq_events(cq, 1);
		armed_ = false;
	} else if (errno != EAGAIN && errno != EINTR) {
		user_.on_device_lost();
	}
}

// A completion that comes after the arming causes an event, so polling one CQ's worth is enough.
bool Queues::arm()
{
	if (detached_ || armed_)
		return false;
	armed_ = true;
	if (ibv_req_notify_cq(cq_.get(), 0) != 0) {
		user_.on_device_lost();
		return true;
	}
	const int count = poll();
	if (count == batch)
		drain();
	return count > 0 || detached_;
}

} // namespace detail

Loop::Loop() : Loop(std::make_unique<detail::VerbsReactor>()) {}

} // namespace c2link
