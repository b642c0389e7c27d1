// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Usage: mixed_traffic server|client HOST PORT SEED ROUNDS
//
// Seeded Sends, Writes, Reads and atomics on one connection, with every byte checked. Each end
// prints "connected" and waits for a line of input before it begins, so that a test can impair the
// link after the connect. It prints "checked" at the end, and leaves when its input ends.
#include "connection.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iostream>
#include <random>
#include <stdexcept>

namespace verbs {
namespace {

constexpr size_t slot_count = 16;
constexpr size_t slot_size = 24 << 10;
// The atomics' counter follows the slots.
constexpr size_t counter_offset = slot_count * slot_size;
// 134 ms, for each loss that no later packet reveals.
constexpr uint8_t ack_timeout = 15;

// One request of a round. Both ends draw the same ones from the seed.
struct Operation {
	ibv_wr_opcode opcode;
	size_t offset;
	Bytes data;

	bool takes_a_receive() const
	{
		return opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	}
};

std::vector<Operation> draw_round(std::mt19937 &dice)
{
	constexpr std::array opcodes{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
				     IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD};
	std::vector<Operation> round;
	for (size_t slot = 0; slot < slot_count; slot++) {
		const ibv_wr_opcode opcode = opcodes.at(dice() % opcodes.size());
		const size_t longest = dice() % 2 ? slot_size : 64;
		Bytes data(opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 8 : 1 + (dice() % longest));
		std::ranges::generate(data, [&] { return static_cast<uint8_t>(dice()); });
		round.push_back({opcode, slot * slot_size, std::move(data)});
	}
	return round;
}

void require(bool condition, const std::string &otherwise)
{
	if (!condition)
		throw std::runtime_error(otherwise);
}

class Side {
public:
	Side(bool is_server, const Address &address)
		: id_(is_server ? CmId(listen(address)) : CmId::resolved(address)),
		  end_({}, id_.get())
	{
		uint8_t timeout = ack_timeout;
		check(rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				      &timeout, sizeof(timeout)),
		      "rdma_set_option");
		const Remote ours = remote(region_);
		if (is_server) {
			id_.accept(parameters(
				{reinterpret_cast<const uint8_t *>(&ours), sizeof(ours)}));
			id_.expect(RDMA_CM_EVENT_ESTABLISHED);
		} else {
			end_.receive(region_.sge(1));
			id_.connect();
			const Bytes data = id_.expect(RDMA_CM_EVENT_ESTABLISHED).private_data;
			require(data.size() >= sizeof(server_), "the server named no region");
			std::memcpy(&server_, data.data(), sizeof(server_));
		}
	}

	// The server announces the round, and the client ends it, with an empty Send.
	void serve(const std::vector<Operation> &round)
	{
		size_t completions = 2;
		for (const Operation &each : round) {
			const bool is_read = each.opcode == IBV_WR_RDMA_READ;
			region_.write(is_read ? each.data : Bytes(each.data.size()), each.offset);
			if (each.takes_a_receive()) {
				end_.receive(region_.sge(slot_size, each.offset), each.data.size());
				completions++;
			}
		}
		end_.receive(region_.sge(1));
		end_.post(request(IBV_WR_SEND, {}));
		await(completions);
		for (const Operation &each : round) {
			if (each.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
				atomics_++;
			else
				require_data(each);
		}
		require_count(counter_offset, atomics_);
	}

	void drive(const std::vector<Operation> &round)
	{
		await(1);
		end_.receive(region_.sge(1));
		for (const Operation &each : round) {
			const bool is_read = each.opcode == IBV_WR_RDMA_READ;
			const bool is_atomic = each.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
			region_.write(is_read ? Bytes(each.data.size()) : each.data, each.offset);
			ibv_sge sge = region_.sge(each.data.size(), each.offset);
			const size_t offset = is_atomic ? counter_offset : each.offset;
			ibv_send_wr wr = request(each.opcode, {&sge, 1},
						 {server_.address + offset, server_.key});
			if (is_atomic)
				wr.wr.atomic.compare_add = 1;
			end_.post(wr);
		}
		await(round.size());
		for (const Operation &each : round) {
			if (each.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
				require_count(each.offset, atomics_++);
			else
				require_data(each);
		}
		// Unsignalled, so that the next completion is the next announcement.
		ibv_send_wr last = request(IBV_WR_SEND, {});
		last.send_flags = 0;
		end_.post(last);
	}

private:
	rdma_cm_id *listen(const Address &address)
	{
		listener_.emplace(CmId::listener(address));
		return listener_->expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
	}

	// The id of a receive is the length that it must get.
	void await(size_t completions) const
	{
		for (size_t i = 0; i < completions; i++) {
			const ibv_wc wc = completion(end_.cq());
			require(wc.status == IBV_WC_SUCCESS, ibv_wc_status_str(wc.status));
			require(!(wc.opcode & IBV_WC_RECV) || wc.byte_len == wc.wr_id,
				"a message came out of turn");
		}
	}

	void require_data(const Operation &operation) const
	{
		require(region_.read(operation.data.size(), operation.offset) == operation.data,
			std::string("wrong data after ") + ibv_wr_opcode_str(operation.opcode));
	}

	void require_count(size_t offset, uint64_t expected) const
	{
		require(word(region_, offset) == expected, "an atomic was not done exactly once");
	}

	Region region_{counter_offset + 8, remote_access | IBV_ACCESS_REMOTE_ATOMIC};
	std::optional<CmId> listener_;
	CmId id_;
	End end_;
	Remote server_;
	uint64_t atomics_ = 0;
};

void report_and_wait(const char *state)
{
	std::cout << state << '\n';
	std::string line;
	std::getline(std::cin, line);
}

void run(const std::vector<std::string> &arguments)
{
	require(arguments.size() == 5, "usage: server|client HOST PORT SEED ROUNDS");
	const bool is_server = arguments[0] == "server";
	Side side(is_server, Address(arguments[1], std::stoi(arguments[2])));
	std::mt19937 dice(std::stoul(arguments[3]));
	report_and_wait("connected");
	for (int left = std::stoi(arguments[4]); left > 0; left--) {
		if (is_server)
			side.serve(draw_round(dice));
		else
			side.drive(draw_round(dice));
	}
	report_and_wait("checked");
}

} // namespace
} // namespace verbs

int main(int argc, char **argv)
{
	try {
		verbs::run({argv + 1, argv + argc});
	} catch (const std::exception &error) {
		std::cerr << "mixed_traffic: " << error.what() << '\n';
		return 1;
	}
	return 0;
}
