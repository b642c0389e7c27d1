/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The UDP port on which extended adapters exchange datagrams, and recognise each other.
#pragma once

#include <set>

#include "adapter/services.h"

namespace c2::emu {

struct DatagramHeader {
	static constexpr u32 expected_magic = 0x63327531; // "c2u1"
	enum class Kind : u8 {
		datagram = 0,
		inquiry = 1, // "Is TCP port `port` at the path's destination yours?"
		yes = 2,
		no = 3,
	};
	static constexpr u8 solicited = 0x01;
	static constexpr u8 has_immediate = 0x02;

	Be<u32> magic = expected_magic;
	Kind kind;
	u8 flags;
	Be<u16> port;
	Be<u32> destination_qp;
	Be<u32> source_qp;
	Be<u32> qkey;
	Opaque<u32> immediate;
	Path path;
};
static_assert(sizeof(DatagramHeader) == 64);

class DatagramPort : Pinned {
public:
	class Receiver {
	public:
		virtual void deliver(const DatagramHeader &header, ByteView payload) = 0;

	protected:
		~Receiver() = default;
	};

	// Finds out whether a TCP endpoint belongs to an extended c2 adapter. RFC 7306 negotiates
	// nothing, and asking within the connection could upset another kind of peer.
	class Inquiry : Pinned {
	public:
		Inquiry(DatagramPort &port, const Endpoint &peer, std::function<void()> on_answer);
		~Inquiry();

		std::optional<bool> answer() const { return answer_; }
		// Once connected: the link or the listener may have come up since the last "no".
		void renew();

	private:
		friend class DatagramPort;

		void ask();
		void settle(bool answer);

		DatagramPort &port_;
		Endpoint peer_;
		std::function<void()> on_answer_;
		std::optional<bool> answer_;
		unsigned attempts_ = 0;
		bool refused_ = false;
		Timer timer_;
	};

	// Signs of life from the adapter at one address, which all QPs towards it share. An adapter
	// that waits for a receive says nothing on that connection, but still answers an inquiry.
	class Peer : Pinned {
	public:
		Peer(DatagramPort &port, const IpAddress &address) : port_(port), address_(address)
		{
		}
		~Peer() { port_.peers_.erase(address_); }

		u64 times_heard() const { return times_heard_; }
		void heard() { ++times_heard_; }
		// Asks for a sign of life, unless another QP has just done so.
		void probe();

	private:
		DatagramPort &port_;
		IpAddress address_;
		u64 times_heard_ = 0;
		Clock::time_point next_probe_;
	};

	enum class Sent : u8 { sent, no_room, too_long };

	// A packet that waits for ARP takes up its socket's buffer for seconds. So each QP sends
	// through a socket of its own, and cannot hold up another or the inquiries.
	static Fd open_sender();
	static net::Result<Fd> open();
	DatagramPort(Services &services, Fd socket);

	// The longest datagram, which is the port's active MTU in verbs.
	u32 mtu() const { return mtu_; }
	void set_link_mtu(u32 link_mtu);

	std::shared_ptr<Peer> peer(const IpAddress &address);

	void add(u32 qp, Receiver &receiver) { receivers_[qp] = &receiver; }
	void remove(u32 qp);
	Answer<> join(const IpAddress &group, u32 qp);
	Answer<> leave(const IpAddress &group, u32 qp);

	// `pieces` starts with the header. A datagram that has no route counts as sent.
	Sent send(const Fd &socket, const IpAddress &destination, u8 traffic_class,
		  Scatter &pieces) const;

private:
	void receive();
	void receive_errors();
	void take(const Endpoint &from, ByteView packet);
	void deliver(const DatagramHeader &header, ByteView payload);
	void send_control(const IpAddress &destination, DatagramHeader::Kind kind,
			  const Endpoint &about);
	void settle(const IpAddress &address, std::optional<u16> port, bool answer);

	Services &services_;
	Fd socket_;
	Watch watch_;
	u32 mtu_ = max_datagram;
	std::map<IpAddress, std::weak_ptr<Peer>> peers_;
	std::map<u32, Receiver *> receivers_;
	std::map<IpAddress, std::set<u32>> groups_;
	std::set<Inquiry *> inquiries_;
};

} // namespace c2::emu
