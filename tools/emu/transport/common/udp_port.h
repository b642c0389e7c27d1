/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The UDP port on which extended adapters exchange datagrams, and recognise each other
// (extension.md, On the wire).
#pragma once

#include <set>

#include <c2/extension.h>

#include "net/socket.h"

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

class UdpPort : Pinned {
public:
	// Finds out whether a TCP endpoint belongs to an extended c2 adapter. RFC 7306 negotiates
	// nothing, and asking within the connection could upset another kind of peer.
	class Inquiry : Pinned {
	public:
		Inquiry(UdpPort &port, const Endpoint &peer, std::function<void()> on_answer);
		~Inquiry();

		// Empty while the inquiry is under way.
		std::optional<bool> answer() const { return answer_; }
		// Asks again once the connection is made, since the link or the listener may have
		// come up since the last "no".
		void renew();

	private:
		friend class UdpPort;

		void send_attempt();
		void timed_out();
		void resolve(bool answer);

		UdpPort &port_;
		Endpoint peer_;
		std::function<void()> on_answer_;
		std::optional<bool> answer_;
		unsigned attempts_ = 0;
		bool refused_ = false; // by ICMP, so the host has no c2 and is not asked again
		Timer timer_;
	};

	// Signs of life from the adapter at one address, which all QPs towards it share. An adapter
	// that waits for a receive says nothing on that connection, but still answers an inquiry.
	class Peer : Pinned {
	public:
		Peer(UdpPort &port, const IpAddress &address) : port_(port), address_(address) {}
		~Peer() { port_.peers_.erase(address_); }

		u64 times_heard() const { return times_heard_; }
		void heard() { ++times_heard_; }
		// Asks for a sign of life, unless a QP has done so within `min_interval`.
		void probe(Duration min_interval);

	private:
		UdpPort &port_;
		IpAddress address_;
		u64 times_heard_ = 0;
		Clock::time_point next_probe_;
	};

	enum class Sent : u8 { sent, no_room, too_long };

	// A packet that waits for ARP takes up its socket's buffer for seconds. So each QP sends
	// through a socket of its own, and cannot hold up another or the inquiries.
	static Fd open_sender();
	static net::Result<Fd> open();
	UdpPort(EventLoop &loop, net::Network &network, Fd socket);

	std::shared_ptr<Peer> peer(const IpAddress &address);

	// `pieces` starts with the header. A datagram that has no route counts as sent.
	Sent send(const Fd &socket, const IpAddress &destination, u8 traffic_class,
		  Scatter &pieces) const;

	// Takes every packet of the kind `datagram`. It must be set before the event loop turns.
	std::function<void(const DatagramHeader &header, ByteView payload)> on_datagram;

private:
	void receive();
	void receive_errors();
	void handle_packet(const Endpoint &from, ByteView packet);
	void send_control(const IpAddress &destination, DatagramHeader::Kind kind,
			  const Endpoint &about);
	void resolve(const IpAddress &address, std::optional<u16> port, bool answer);

	EventLoop &loop_;
	net::Network &network_;
	Fd socket_;
	Watch watch_;
	std::map<IpAddress, std::weak_ptr<Peer>> peers_;
	std::set<Inquiry *> inquiries_;
};

} // namespace c2::emu
