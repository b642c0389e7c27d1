/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// How many packets RC QPs may have in flight (roce.md, Flow control).
//
// The packets to one destination are numbered in the order of sending, whatever their QP. The
// network keeps that order, so an answer to one of them shows that all before it have left the
// network, also those of a QP whose peer is dead. This is TCP's forward acknowledgement.
#pragma once

#include <map>

#include "base/event_loop.h"
#include "base/fifo.h"

namespace c2::emu::roce {

class QpWindow;

// What the QPs with one destination share.
class CongestionWindow : Pinned {
public:
	explicit CongestionWindow(EventLoop &loop);

	// An answer is overdue after this.
	Duration probe_timeout() const;
	bool is_lossy(Clock::time_point now) const { return now < lossy_until_; }
	void note_loss();
	// An answer after a timeout shows that the peer lives.
	void note_late_answer(Duration since_first_try, Duration since_last_try);

private:
	friend class QpWindow;
	// Start-time fair queueing: a QP's place is the count of packets that it has had.
	using Queue = std::multimap<u64, QpWindow *>;

	u32 room() const;
	bool shrink(double factor, double floor);
	void adjust(u32 answered, std::optional<Duration> round_trip, Clock::time_point now);
	void serve();
	void serve_next();
	void probe();

	double size_;
	// Places in the numbering.
	u64 sent_ = 0;
	u64 answered_ = 0;
	u64 released_ = 0;  // the packets after this one are in flight
	u64 shrunk_at_ = 0; // only those after this one can tell whether shrinking has helped

	Duration base_round_trip_ = Duration::max();
	Duration round_trip_{}; // the latest
	Clock::time_point last_answer_;
	Clock::time_point lossy_until_;

	Queue queue_;
	u64 virtual_time_ = 0;
	const QpWindow *served_ = nullptr;
	Task serve_task_;

	bool probing_ = false;
	u32 probe_size_ = 0;
	Clock::time_point last_probe_;
	Timer probe_timer_;
};

// One QP's part in it. A Read counts as the packets of its response.
class QpWindow : Pinned {
public:
	static constexpr u32 packets = 256;

	// `on_turn` is called from the event loop, after admit() has queued the QP.
	QpWindow(std::shared_ptr<CongestionWindow> shared, std::function<void()> on_turn)
		: shared_(std::move(shared)), on_turn_(std::move(on_turn))
	{
	}
	~QpWindow() { rewind(); }

	CongestionWindow &shared() const { return *shared_; }
	void move_to(std::shared_ptr<CongestionWindow> shared);

	// How many packets may be sent now. If only the shared window lacks room, the QP is queued.
	u32 admit();
	void sent(u32 count, Clock::time_point now);
	// With `timely`, the answer has waited for nothing but the network.
	void answered(u32 count, bool timely, Clock::time_point now);
	// A response has come that is of no use. It shows that the way back is still busy.
	void note_stale_response() { shared_->last_answer_ = Clock::now(); }
	// Forgets what is in flight. With `to_one`, one packet at a time is sent until an answer.
	void rewind(bool to_one = false);
	// When a wait for an answer should end.
	Clock::time_point deadline(Clock::time_point since, Duration timeout) const;

private:
	friend class CongestionWindow;

	struct Burst {
		u64 end; // in the destination's numbering
		u32 unanswered;
		bool timed;
		Clock::time_point time;
	};

	bool is_overtaken() const;
	u32 room() const;

	std::shared_ptr<CongestionWindow> shared_;
	std::function<void()> on_turn_;
	Fifo<Burst> bursts_;
	u32 in_flight_ = 0;
	u32 limit_ = packets;
	u64 last_sent_ = 0;
	u64 rewound_at_ = 0;
	u64 virtual_finish_ = 0;
	std::optional<CongestionWindow::Queue::iterator> place_;
};

} // namespace c2::emu::roce
