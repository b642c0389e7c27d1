// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The wire protocol, as Documentation/guide/c2link.md lays it out. Parsers throw Error.
#pragma once

#include <c2link/connection.h>
#include <c2link/session.h>

namespace c2link::wire {

inline constexpr uint8_t version = 2;

inline void expect(bool condition, const char *fault)
{
	if (!condition)
		throw Error(Reason::protocol_error, fault);
}

inline constexpr const char *out_of_turn = "the peer sent a segment out of turn";

// A channel's private data.

inline constexpr size_t parameters_size = 16;
inline constexpr uint32_t max_depth = 4096;
inline constexpr uint32_t min_buffer_size = 64;
inline constexpr uint32_t max_message = 1U << 30;

struct ChannelParameters {
	uint16_t receive_depth = 1;
	uint32_t buffer_size = min_buffer_size;
	uint32_t max_message = min_buffer_size;
};

struct ParsedPrivateData {
	ChannelParameters parameters;
	Bytes private_data;
};

std::vector<std::byte> encode(const ChannelParameters &parameters, Bytes private_data);
bool has_parameters(Bytes bytes);
ParsedPrivateData parse_private_data(Bytes bytes);
// The private data that is left for the program, once the layer has taken its own.
Limits limits_of(Layer layer, Limits device);

// The start of each Send on a channel.

inline constexpr size_t header_size = 8;

struct Header {
	enum class Kind : uint8_t {
		credit = 1,
		first,
		more,
		end,
		done,
		offer,
		first_placed,
		more_placed,
		request
	};

	Kind kind = Kind::credit;
	uint16_t credits = 0;
	uint32_t message_size = 0;
	uint8_t vacated = 0; // landing buffers
};

void encode(const Header &header, std::span<std::byte> out);
Header parse_header(Bytes segment);

// The payloads of the segments about landing buffers. All but an offer hold just a size.

inline constexpr uint32_t landing_buffers = 4;
inline constexpr uint32_t max_landing_size = 1U << 20;
inline constexpr uint32_t offer_size = 16;
inline constexpr uint32_t size_payload = 4;

struct Offer {
	uint64_t address = 0;
	uint32_t key = 0;
	uint32_t buffer_size = 0;
};

void encode_offer(const Offer &offer, std::span<std::byte> out);
Offer parse_offer(Bytes payload);
void encode_size(uint32_t size, std::span<std::byte> out);
uint32_t parse_size(Bytes payload);

// The private data of a session's channels.

struct Invitation {
	enum class Lane : uint8_t { control = 1, data };

	Lane lane = Lane::control;
	uint64_t session = 0;
	uint64_t attempt = 0;
};

std::vector<std::byte> encode(const Invitation &invitation);
Invitation parse_invitation(Bytes bytes);

// A message on one of a session's channels. Each kind uses some of the fields.

struct Frame {
	enum class Kind : uint8_t {
		hello = 1,
		welcome,
		refusal,
		ping,
		pong,
		notice,
		goodbye,
		mailbox,
		batch
	};
	enum class Refusal : uint8_t {
		not_now = 1,
		unknown_session,
		wrong_address,
		too_many_sessions
	};
	enum class Notice : uint8_t { stall = 1, resume, no_port };

	Kind kind = Kind::ping;
	Address from{};
	Address to{};
	uint64_t node = 0;
	uint64_t session = 0;
	uint64_t your_session = 0;
	uint64_t attempt = 0;
	Refusal refusal = Refusal::not_now;
	Notice notice = Notice::stall;
	uint16_t port = 0;
	uint64_t address = 0;
	uint32_t key = 0;
	uint64_t sequence = 0;
	Bytes records{};
};

std::vector<std::byte> encode(const Frame &frame);
Frame parse_frame(Bytes bytes);

// A datagram within a batch.

inline constexpr size_t batch_header_size = 9;
inline constexpr size_t record_header_size = 8;

struct Record {
	uint16_t from = 0;
	uint16_t to = 0;
	Bytes bytes;
};

void append(std::vector<std::byte> &batch, const Record &record);
// Takes the first record off `records`.
Record take_record(Bytes &records);

// A session has at most `window` unacknowledged, counting each datagram at its cost.
inline constexpr size_t window = size_t{1} << 20;

constexpr size_t cost(size_t datagram_size)
{
	return datagram_size + 64;
}

// What the receiver writes into the sender's mailbox.

struct Ack {
	uint64_t sequence = 0;
	uint64_t notices = 0;
};

using Mail = std::array<std::byte, 24>;

Mail encode(const Ack &ack);
// Returns nothing while the device is half way through placing the acknowledgement.
std::optional<Ack> parse_ack(const Mail &mail);

} // namespace c2link::wire
