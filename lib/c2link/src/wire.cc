// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "wire.h"

namespace c2link::wire {
namespace {

constexpr uint32_t magic = 0x63326c6b; // "c2lk"
constexpr size_t longest_fixed_frame = 69;

[[noreturn]] void malformed(const char *subject, const char *fault)
{
	throw Error(Reason::protocol_error, std::string("the peer sent ") + subject + " " + fault);
}

void check_version(uint8_t theirs)
{
	if (theirs != version)
		throw Error(Reason::version_mismatch,
			    "the peer speaks version " + std::to_string(theirs) +
				    " of c2link's protocol, not " + std::to_string(version));
}

// Reader and Writer take the same calls, so that one function gives a layout to both.
class Reader {
public:
	Reader(Bytes bytes, const char *subject) : rest_(bytes), subject_(subject) {}

	template <typename T>
	void field(T &value)
	{
		uint64_t number = 0;
		for (const std::byte byte : take(sizeof(T)))
			number = number << 8 | static_cast<uint8_t>(byte);
		value = static_cast<T>(number);
	}

	// Enumerations count from 1.
	template <typename T>
	void choice(T &value, T last)
	{
		field(value);
		check(static_cast<uint8_t>(value) != 0 && value <= last, "of an unknown kind");
	}

	Bytes take(size_t size)
	{
		check(size <= rest_.size(), "that is cut short");
		const Bytes taken = rest_.first(size);
		rest_ = rest_.subspan(size);
		return taken;
	}

	void check(bool condition, const char *fault) const
	{
		if (!condition)
			malformed(subject_, fault);
	}

	void finish() const { check(rest_.empty(), "with bytes to spare"); }
	Bytes rest() const { return rest_; }

private:
	Bytes rest_;
	const char *subject_;
};

class Writer {
public:
	explicit Writer(std::span<std::byte> out) : out_(out) {}

	template <typename T>
	void field(T value)
	{
		for (size_t i = sizeof(T); i-- > 0;)
			out_[size_++] =
				static_cast<std::byte>(static_cast<uint64_t>(value) >> 8 * i);
	}

	template <typename T>
	void choice(T value, T /*last*/)
	{
		field(value);
	}

	std::vector<std::byte> followed_by(Bytes tail) const
	{
		std::vector<std::byte> all(size_ + tail.size());
		std::copy(tail.begin(), tail.end(), std::copy_n(out_.begin(), size_, all.begin()));
		return all;
	}

private:
	std::span<std::byte> out_;
	size_t size_ = 0;
};

void lay_out_address(auto &codec, auto &address)
{
	for (auto &byte : address.ip)
		codec.field(byte);
	codec.field(address.port);
}

void lay_out_frame(auto &codec, auto &frame)
{
	codec.choice(frame.kind, Frame::Kind::batch);
	switch (frame.kind) {
	case Frame::Kind::hello:
		lay_out_address(codec, frame.from);
		lay_out_address(codec, frame.to);
		codec.field(frame.your_session);
		[[fallthrough]];
	case Frame::Kind::welcome:
		codec.field(frame.node);
		codec.field(frame.session);
		codec.field(frame.attempt);
		break;
	case Frame::Kind::refusal:
		codec.choice(frame.refusal, Frame::Refusal::too_many_sessions);
		codec.field(frame.node);
		break;
	case Frame::Kind::notice:
		codec.choice(frame.notice, Frame::Notice::no_port);
		codec.field(frame.port);
		break;
	case Frame::Kind::mailbox:
		codec.field(frame.address);
		codec.field(frame.key);
		break;
	case Frame::Kind::batch:
		codec.field(frame.sequence);
		break;
	case Frame::Kind::ping:
	case Frame::Kind::pong:
	case Frame::Kind::goodbye:
		break;
	}
}

uint64_t check_word(const Ack &ack)
{
	return ack.sequence * 0x9e3779b97f4a7c15 + ack.notices * 0xc2b2ae3d27d4eb4f;
}

} // namespace

std::vector<std::byte> encode(const ChannelParameters &parameters, Bytes private_data)
{
	std::array<std::byte, parameters_size> bytes{};
	Writer out(bytes);
	out.field(magic);
	out.field(version);
	out.field(static_cast<uint8_t>(private_data.size()));
	out.field(parameters.receive_depth);
	out.field(parameters.buffer_size);
	out.field(parameters.max_message);
	return out.followed_by(private_data);
}

bool has_parameters(Bytes bytes)
{
	uint32_t start = 0;
	if (bytes.size() >= sizeof(start))
		Reader(bytes, "a greeting").field(start);
	return start == magic;
}

ParsedPrivateData parse_private_data(Bytes bytes)
{
	if (!has_parameters(bytes))
		throw Error(Reason::protocol_error, "the peer is not a c2link channel");
	Reader in(bytes.subspan(sizeof(magic)), "a greeting");
	uint8_t their_version = 0;
	uint8_t length = 0;
	ChannelParameters parameters;
	in.field(their_version);
	check_version(their_version);
	in.field(length);
	in.field(parameters.receive_depth);
	in.field(parameters.buffer_size);
	in.field(parameters.max_message);
	in.check(parameters.receive_depth >= 1 && parameters.receive_depth <= max_depth &&
			 parameters.buffer_size >= min_buffer_size &&
			 parameters.buffer_size <= parameters.max_message &&
			 parameters.max_message <= max_message,
		 "with sizes out of range");
	// InfiniBand and RoCE pad private data, so more may follow.
	return {parameters, in.take(length)};
}

Limits limits_of(Layer layer, Limits device)
{
	if (layer == Layer::channel)
		for (size_t *limit : {&device.connect, &device.accept, &device.reject})
			*limit -= std::min(*limit, parameters_size);
	return device;
}

void encode(const Header &header, std::span<std::byte> out)
{
	Writer writer(out);
	writer.field(header.kind);
	writer.field(header.vacated);
	writer.field(header.credits);
	writer.field(header.message_size);
}

Header parse_header(Bytes segment)
{
	using Kind = Header::Kind;
	Reader in(segment, "a segment");
	Header header;
	in.choice(header.kind, Kind::request);
	in.field(header.vacated);
	in.field(header.credits);
	in.field(header.message_size);
	const bool first = header.kind == Kind::first || header.kind == Kind::first_placed;
	in.check(first || header.message_size == 0, "with reserved bits set");
	if (header.kind == Kind::first)
		in.check(in.rest().size() <= header.message_size,
			 "that is longer than its message");
	else if (header.kind == Kind::credit || header.kind == Kind::end ||
		 header.kind == Kind::done)
		in.finish();
	return header;
}

void encode_offer(const Offer &offer, std::span<std::byte> out)
{
	Writer writer(out);
	writer.field(offer.address);
	writer.field(offer.key);
	writer.field(offer.buffer_size);
}

Offer parse_offer(Bytes payload)
{
	Reader in(payload, "an offer of landing buffers");
	Offer offer;
	in.field(offer.address);
	in.field(offer.key);
	in.field(offer.buffer_size);
	in.finish();
	return offer;
}

void encode_size(uint32_t size, std::span<std::byte> out)
{
	Writer(out).field(size);
}

uint32_t parse_size(Bytes payload)
{
	Reader in(payload, "a segment");
	uint32_t size = 0;
	in.field(size);
	in.finish();
	return size;
}

std::vector<std::byte> encode(const Invitation &invitation)
{
	std::array<std::byte, 18> bytes{};
	Writer out(bytes);
	out.field(version);
	out.field(invitation.lane);
	out.field(invitation.session);
	out.field(invitation.attempt);
	return out.followed_by({});
}

Invitation parse_invitation(Bytes bytes)
{
	Reader in(bytes, "an invitation");
	uint8_t their_version = 0;
	Invitation invitation;
	in.field(their_version);
	check_version(their_version);
	in.choice(invitation.lane, Invitation::Lane::data);
	in.field(invitation.session);
	in.field(invitation.attempt);
	in.finish();
	return invitation;
}

std::vector<std::byte> encode(const Frame &frame)
{
	std::array<std::byte, longest_fixed_frame> bytes{};
	Writer out(bytes);
	lay_out_frame(out, frame);
	return out.followed_by(frame.records);
}

Frame parse_frame(Bytes bytes)
{
	Reader in(bytes, "a frame");
	Frame frame;
	lay_out_frame(in, frame);
	if (frame.kind == Frame::Kind::hello || frame.kind == Frame::Kind::welcome)
		in.check(frame.session != 0, "that names no session");
	if (frame.kind != Frame::Kind::batch) {
		in.finish();
		return frame;
	}
	// All are checked now, so that none of a bad batch is delivered.
	frame.records = in.rest();
	for (Bytes records = frame.records; !records.empty();)
		take_record(records);
	return frame;
}

void append(std::vector<std::byte> &batch, const Record &record)
{
	std::array<std::byte, record_header_size> header{};
	Writer out(header);
	out.field(record.from);
	out.field(record.to);
	out.field(static_cast<uint32_t>(record.bytes.size()));
	batch.insert(batch.end(), header.begin(), header.end());
	batch.insert(batch.end(), record.bytes.begin(), record.bytes.end());
}

Record take_record(Bytes &records)
{
	Reader in(records, "a datagram");
	Record record;
	uint32_t size = 0;
	in.field(record.from);
	in.field(record.to);
	in.field(size);
	in.check(size <= max_datagram, "that is too large");
	record.bytes = in.take(size);
	records = in.rest();
	return record;
}

Mail encode(const Ack &ack)
{
	Mail mail{};
	Writer out(mail);
	out.field(ack.sequence);
	out.field(ack.notices);
	out.field(check_word(ack));
	return mail;
}

std::optional<Ack> parse_ack(const Mail &mail)
{
	Reader in(mail, "an acknowledgement");
	Ack ack;
	uint64_t check = 0;
	in.field(ack.sequence);
	in.field(ack.notices);
	in.field(check);
	return check == check_word(ack) ? std::optional(ack) : std::nullopt;
}

} // namespace c2link::wire
