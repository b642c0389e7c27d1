/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Sends verbs requests (queue 0) and waits for their replies (queue 1), one at a time.
#pragma once

#include "host_queue.h"

namespace c2::driver {

c2_errno errno_of(Status status);

class VerbsQueue : Pinned {
public:
	// What follows the request in its slot.
	using Tail = std::span<const u8>;

	explicit VerbsQueue(Device &device) : device_(device) {}

	Result<> init(const AdapterInfo &info, const SharedWord<u16> &request_consumer,
		      const SharedWord<u16> &reply_producer);
	u64 reply_ring() const { return replies_.bus_address(); }
	void set_rnic(u32 handle) { rnic_ = handle; }
	template <typename Request>
	u32 room_after() const
	{
		return requests_.slot_size() - u32{sizeof(Request)};
	}

	template <typename Request>
	Result<typename Request::Reply> call(Request request, Tail tail = {})
	{
		Message reply;
		TRY(exchange(prepare(request), sizeof request, tail, &reply));
		return reply.as<typename Request::Reply>();
	}

	// For a request that gets no reply.
	template <typename Request>
	Result<> post(Request request, Tail tail = {})
	{
		return exchange(prepare(request), sizeof request, tail, nullptr);
	}

	// For a request whose failure no caller could pass on. An adapter that says that it is
	// short of resources is asked again.
	template <typename Request>
	Result<typename Request::Reply> call_with_retry(const Request &request)
	{
		constexpr u32 max_tries = 4;
		for (u32 tries = 1;; ++tries) {
			auto reply = call(request);
			if (reply || reply.error() != C2_ENOMEM || tries == max_tries)
				return reply;
		}
	}

	// For a request that ends an object. The caller frees the object's memory whatever the
	// adapter says, so an adapter that refuses must lose its DMA.
	template <typename Request>
	void release(const Request &request)
	{
		if (!call_with_retry(request))
			device_.give_up("it keeps an object that it was told to destroy");
	}

	// From the interrupt handler.
	void wake() { news_.raise(); }

private:
	template <typename Request>
	Header &prepare(Request &request) const
	{
		request.header.id = Request::id;
		if constexpr (requires { request.rnic; })
			request.rnic = rnic_;
		return request.header;
	}

	Result<> exchange(Header &request, u32 size, Tail tail, Message *reply);
	template <typename Condition>
	Result<> wait_for(const char *complaint, Condition &&condition);

	Device &device_;
	Signal news_;
	u32 rnic_ = 0;

	Mutex lock_{C2_LOCK_REQUESTS}; // for the rest
	IoRing requests_;
	IndexBlock *request_block_ = nullptr;
	const SharedWord<u16> *request_consumer_ = nullptr;
	u32 producer_ = 0;
	u64 last_cookie_ = 0;
	HostQueue replies_;
};

// An object in the adapter, which ends with a request that names it.
template <typename Destroy>
class AdapterObject : Pinned {
public:
	~AdapterObject() { destroy(); }

	void adopt(VerbsQueue &verbs, u32 handle)
	{
		verbs_ = &verbs;
		handle_ = handle;
	}
	u32 handle() const { return handle_; }

	void destroy()
	{
		if (VerbsQueue *verbs = std::exchange(verbs_, nullptr))
			verbs->release(Destroy{.object = handle_});
	}

private:
	VerbsQueue *verbs_ = nullptr;
	u32 handle_ = 0;
};

} // namespace c2::driver
