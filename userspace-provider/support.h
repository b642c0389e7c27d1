/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Errors, locks and mappings.
#pragma once

#include <atomic>
#include <cerrno>
#include <expected>
#include <memory>
#include <mutex>
#include <new>
#include <sys/mman.h>

#include <c2/types.h>

#include "bypass.h"

namespace c2::provider {

// Fails with an errno.
template <typename T>
using Result = std::expected<T, int>;

template <typename T>
using Owned = std::unique_ptr<T>;

// Null if there is no memory.
template <typename T, typename... Args>
Owned<T> make(Args &&...args)
{
	return Owned<T>(new (std::nothrow) T(std::forward<Args>(args)...));
}

// Gives a new object to libibverbs as its base, or sets errno.
template <typename Verbs, typename T>
Verbs *hand_over(Result<Owned<T>> made)
{
	if (made)
		return made->release()->template as<Verbs>();
	errno = made.error();
	return nullptr;
}

// Ends a destroy verb: the object goes only if the kernel let it.
template <typename T>
int destroyed(T &object, int error)
{
	if (!error)
		delete &object;
	return c2_with_errno(error);
}

// The link between libibverbs' struct and our object, whose base starts with that struct.
template <typename Object, typename Base>
struct Behind : Base {
	template <typename Verbs>
	static Object &of(Verbs *verbs)
	{
		return *static_cast<Object *>(reinterpret_cast<Base *>(verbs));
	}

	template <typename Verbs>
	Verbs *as()
	{
		return reinterpret_cast<Verbs *>(static_cast<Base *>(this));
	}

private:
	friend Object;

	Behind() : Base{} {}
};

// It sleeps, since a guest often has one CPU; and it is not pthread's, since under emulation a call
// costs more than all the rest. It is left out where the user has promised that only one thread at
// a time comes by.
class Lock {
public:
	void leave_out() { needed_ = false; }
	bool is_left_out() const { return !needed_; }

	void lock()
	{
		State expected = State::free;
		if (needed_ && !state_.compare_exchange_strong(expected, State::held,
							       std::memory_order_acquire))
			contend();
	}

	void unlock()
	{
		if (needed_ &&
		    state_.exchange(State::free, std::memory_order_release) == State::contended)
			wake();
	}

private:
	enum class State : int { free, held, contended };

	[[gnu::noinline]] void contend()
	{
		while (state_.exchange(State::contended, std::memory_order_acquire) != State::free)
			state_.wait(State::contended);
	}
	[[gnu::noinline]] void wake() { state_.notify_one(); }

	std::atomic<State> state_ = State::free;
	bool needed_ = true;
};

struct Unmap {
	std::size_t size;
	void operator()(u8 *start) const { munmap(start, size); }
};
using Mapping = std::unique_ptr<u8[], Unmap>;

// Null, with errno set, on failure.
inline Mapping map(const ibv_context *context, const c2_abi_mapping &mapping,
		   int protection = PROT_READ | PROT_WRITE)
{
	void *start = mmap(nullptr, mapping.length, protection, MAP_SHARED, context->cmd_fd,
			   off_t(mapping.offset));
	return {start == MAP_FAILED ? nullptr : static_cast<u8 *>(start), {mapping.length}};
}

// Keeps an object from being freed while another is built on it.
struct Used {
	std::atomic<unsigned> users = 0;
};

struct StopUsing {
	void operator()(Used *object) const { --object->users; }
};
template <typename T>
using Use = std::unique_ptr<T, StopUsing>;

template <typename T>
Use<T> use(T *object)
{
	if (object)
		++object->users;
	return Use<T>(object);
}

} // namespace c2::provider
