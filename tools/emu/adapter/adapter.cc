// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/adapter.h"

#include <algorithm>

#include "adapter/rnic.h"
#include "base/log.h"

namespace c2::emu {
namespace {

constexpr u32 classic_slot_size = 256;
constexpr u64 extended_ram_size = u64{1} << 30;
// Drivers give an adapter up that leaves a command for 5 s, or a frame for 2 s at close.
constexpr auto longest_silence = std::chrono::seconds(1);

} // namespace

u64 Adapter::bar_size(unsigned bar, const AdapterOptions &options)
{
	if (bar == bar::registers)
		return bar::min_registers_size;
	if (bar == bar::doorbells)
		return options.classic ? bar::min_doorbells_size
				       : u64{limits::doorbell_pages} * doorbell_page::size;
	return options.classic ? bar::min_ram_size : extended_ram_size;
}

Adapter::Adapter(EventLoop &loop, Bus &bus, net::Network &network, const AdapterOptions &options)
	: options_(options), bus_(bus), ram_(bar_size(bar::ram, options)), wire_{loop, network},
	  interrupts_(bus, wire_.counters),
	  mailbox_(loop, bus, ram_, interrupts_,
		   options.classic ? classic_slot_size : max_message_size,
		   [this] { serve_requests(); }),
	  departures_(options.classic),
	  ethernet_(loop, bus, ram_, interrupts_, departures_, network.guest_frames()),
	  faults_(loop, [this](const Injection &fault) { fire(fault); }),
	  stag_sequence_(options.host_mac), catch_up_(loop, [this] { catch_up(); })
{
	reset();
}

Adapter::~Adapter() = default;

void Adapter::reset()
{
	wire_.loop.resume();
	delay_end_ = {};
	unheard_doorbells_.clear();
	stop();
	interrupts_.write(Register::interrupt_disable, 0);
	ram_.clear(0, ram_.size());
	auto &info = *new (ram_.window(0))
			     AdapterInfo{.magic = AdapterInfo::expected_magic,
					 .version = AdapterInfo::expected_version,
					 .interface_version = AdapterInfo::expected_interface,
					 .window_size = layout::window_size,
					 .host_mac = options_.host_mac,
					 .rdma_mac = options_.rdma_mac(),
					 .receive_position = AdapterInfo::receive_position_origin};
	mailbox_.describe(info);
}

// To the state that a probe expects. The addresses stay until the next RNIC open, so that peers
// hear their connections end.
void Adapter::stop()
{
	mailbox_.stop();
	rnic_.reset();
	interrupts_.stop();
	ethernet_.reset();
}

void Adapter::read(unsigned bar, u64 offset, std::span<u8> data)
{
	std::ranges::fill(data, 0);
	if (bar == bar::ram) {
		std::memcpy(data.data(), ram_.at(offset), data.size());
	} else if (bar == bar::registers && data.size() == sizeof(u32)) {
		std::ranges::copy(bytes_of(Le<u32>(read_register(Register(offset)))), data.begin());
	} else if (bar == bar::doorbells && !options_.classic && data.size() == sizeof(u64) &&
		   offset % doorbell_page::size == doorbell_page::clock) {
		std::ranges::copy(bytes_of(Le<u64>(adapter_clock())), data.begin());
	} else if (options_.classic) {
		log("refused a read of {} bytes at {:#x} in BAR{}", data.size(), offset, bar);
	}
}

void Adapter::write(unsigned bar, u64 offset, ByteView data)
{
	if (bar == bar::ram) {
		std::memcpy(ram_.at(offset), data.data(), data.size());
		const u64 page = offset / AdapterRam::page_size * AdapterRam::page_size;
		if (wire_.loop.paused())
			catch_up_.schedule();
		else if (page == ethernet::transmit_ring)
			ethernet_.page_written();
		else if (page == window_origin + layout::request_index_block)
			serve_requests();
	} else if (bar == bar::registers && data.size() == sizeof(u32)) {
		write_register(Register(offset), from_bytes<Le<u32>>(data));
	} else if (bar == bar::doorbells && !options_.classic && data.size() == sizeof(u32) &&
		   offset % doorbell_page::size == doorbell_page::ring) {
		ring(u32(offset / doorbell_page::size), from_bytes<Le<u32>>(data));
	} else if (options_.classic) {
		log("refused a write of {} bytes at {:#x} in BAR{}", data.size(), offset, bar);
	}
}

u32 Adapter::read_register(Register reg)
{
	if (reg == Register::interrupt_disable)
		departures_.note(Departure::reads_interrupt_disable);
	const std::optional<u32> value = interrupts_.read(reg);
	// The doorbell FIFO is never full.
	if (!value && reg != Register::doorbell && options_.classic)
		log("refused a read of register {:#x}", u32(reg));
	return value.value_or(0);
}

void Adapter::write_register(Register reg, u32 value)
{
	if (reg == Register::doorbell)
		return ring(QueueTable::classic_doorbell, Doorbell::decode(value).queue);
	if (reg == Register::reset && value == 1 && !options_.classic)
		return reset();
	if (!interrupts_.write(reg, value) && options_.classic)
		log("refused a write to register {:#x}", u32(reg));
	if (reg == Register::network_mask && value)
		departures_.note(Departure::masks_network);
	if (reg == Register::network_mask && !(value & network_bit::receive))
		ethernet_.start_receiver();
}

void Adapter::ring(u32 page, u32 queue)
{
	++wire_.counters[Counter::doorbells];
	if (!wire_.loop.paused()) {
		if (rnic_)
			rnic_->ring(page, queue);
	} else if (unheard_doorbells_.size() < 4 * queue_index_limit) {
		unheard_doorbells_.emplace(page, queue);
		catch_up_.schedule();
	}
}

void Adapter::catch_up()
{
	ethernet_.page_written();
	serve_requests();
	for (const auto &[page, queue] : std::exchange(unheard_doorbells_, {}))
		ring(page, queue);
}

void Adapter::fire(const Injection &fault)
{
	using Kind = Injection::Kind;
	log("injecting {}", Injection::names[std::size_t(fault.kind)]);
	switch (fault.kind) {
	case Kind::link_down:
	case Kind::link_up:
		return wire_.network.set_cable(fault.kind == Kind::link_up);
	case Kind::reset_connections:
		return rnic_ ? rnic_->reset_connections() : void();
	case Kind::qp_error:
		return rnic_ ? rnic_->fail_qps() : void();
	case Kind::cq_overrun:
		faults_.overrun_next_completion = true;
		return;
	case Kind::corrupt_crc:
		wire_.spoil_next_frame = true;
		return;
	case Kind::fail_command:
		faults_.fail_next_request = true;
		return;
	case Kind::lose_interrupt:
		return interrupts_.lose_next();
	case Kind::bad_reply:
		return mailbox_.spoil_next_reply();
	case Kind::delay:
		delay_end_ = std::max(delay_end_, Clock::now() + fault.delay);
		// A pause that is under way ends in continue_delay(), or never.
		if (!wire_.loop.paused())
			continue_delay();
		return;
	case Kind::fatal:
		if (rnic_)
			rnic_->report_fatal_error();
		[[fallthrough]];
	case Kind::hang:
		return wire_.loop.pause(Clock::time_point::max());
	case Kind::unplug:
		in_slot_ = false;
		wire_.network.set_cable(false);
		return wire_.loop.pause(Clock::time_point::max());
	case Kind::plug:
		if (std::exchange(in_slot_, true))
			return;
		wire_.network.set_cable(true);
		return reset();
	}
}

// A long delay is a chain of pauses. Between two, the host's commands and frames are served, so
// that its driver sees a slow adapter and not a dead one. Doorbells and the wire wait until the
// end.
void Adapter::continue_delay()
{
	const Clock::time_point now = Clock::now();
	if (now >= delay_end_)
		return;
	wire_.loop.pause(std::min(delay_end_, now + longest_silence), [this] {
		ethernet_.page_written();
		serve_requests();
		continue_delay();
	});
}

Census Adapter::census() const
{
	return rnic_ ? rnic_->census() : Census{};
}

const char *Adapter::condition() const
{
	if (!in_slot_)
		return "unplugged";
	if (wire_.loop.paused())
		return "stalled";
	return rnic_ ? "open" : "closed";
}

void Adapter::serve_requests()
{
	while (mailbox_.has_request()) {
		if (wire_.loop.paused())
			return catch_up_.schedule();
		const Mailbox::Message message = mailbox_.take_request();
		const auto header = from_bytes<Header>(message);
		// Queries are no operations: drivers send them to see that the firmware lives.
		if (header.id == request::RnicQuery::id && header.context && rnic_) {
			rnic_->execute(message);
			continue;
		}
		faults_.count_operation();
		if (faults_.fails_request(message))
			send_reply<PlainReply>(mailbox_, header, Status::out_of_resources);
		else
			serve(message);
	}
}

void Adapter::serve(ByteView message)
{
	const auto header = from_bytes<Header>(message);
	if (header.id == request::Term::id)
		return stop();
	if (!mailbox_.started()) {
		if (header.id == request::Init::id)
			mailbox_.start(from_bytes<request::Init>(message));
		else
			log("refused request {}, which came before INIT", header.id);
		return;
	}

	Status status = Status::ok;
	if (header.id == request::RnicOpen::id) {
		auto opened = rnic_ ? std::unexpected(Status::in_use)
				    : Rnic::open({options_, bus_, ram_, interrupts_, mailbox_,
						  wire_, faults_, stag_sequence_},
						 from_bytes<request::RnicOpen>(message));
		if (opened)
			rnic_ = std::move(*opened);
		if (opened && rnic_->extended())
			ethernet_.extend();
		return send_reply(mailbox_, header, opened ? Status::ok : opened.error(),
				  request::RnicOpen::Reply{.rnic = Rnic::handle});
	}
	if (!rnic_) {
		status = Status::bad_rnic;
	} else if (header.id == request::RnicClose::id) {
		if (from_bytes<request::RnicClose>(message).rnic == Rnic::handle)
			rnic_.reset();
		else
			status = Status::bad_rnic;
	} else if (rnic_->execute(message)) {
		return;
	} else {
		log("refused request {}, which this adapter does not implement", header.id);
		status = Status::not_implemented;
	}
	send_reply<PlainReply>(mailbox_, header, status);
}

} // namespace c2::emu
