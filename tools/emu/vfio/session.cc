// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "vfio/session.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "vfio/qemu.h"

namespace c2::emu::vfio {
namespace {

constexpr std::unexpected invalid(std::errc::invalid_argument);

// Calls `handler` with the Request that starts the body, if the body is long enough for one.
template <typename Request, typename Handler>
std::expected<void, std::errc> with(ByteView body, Handler &&handler)
{
	if (body.size() < sizeof(Request))
		return invalid;
	return handler(from_bytes<Request>(body));
}

} // namespace

Session::Session(Device &device) : device_(device)
{
	for (u32 index = 0; index < regions_.size(); ++index)
		regions_[index] = device.region(index);
}

const Session::Reply &Session::handle(const MessageHeader &header, ByteView body,
				      std::span<Fd> descriptors)
{
	reply_.bytes.resize(sizeof header);
	reply_.fd = -1;

	if (header.flags & MessageHeader::type_mask)
		return refuse(header, std::errc::invalid_argument);
	return finish(header, dispatch(header.command, body, descriptors));
}

const Session::Reply &Session::refuse(const MessageHeader &header, std::errc error)
{
	return finish(header, std::unexpected(error));
}

// Puts the header before the body that the command has left in `reply_`.
const Session::Reply &Session::finish(const MessageHeader &header, const Result &result)
{
	MessageHeader answer = {header.id, header.command, 0, MessageHeader::reply, 0};
	if (!result) {
		reply_.bytes.resize(sizeof header);
		reply_.fd = -1;
		answer.flags |= MessageHeader::failed;
		answer.error = u32(result.error());
	}
	answer.size = u32(reply_.bytes.size());
	std::memcpy(reply_.bytes.data(), &answer, sizeof answer);
	if (header.flags & MessageHeader::no_reply)
		reply_.bytes.clear();
	return reply_;
}

Session::Result Session::dispatch(Command command, ByteView body, std::span<Fd> descriptors)
{
	// The version command must come first, and only once.
	const bool is_version = command == Command::version;
	if (negotiated_ ? is_version : !is_version)
		return invalid;

	switch (command) {
	case Command::version:
		return with<Version>(body, [&](auto request) { return negotiate(request); });
	case Command::dma_map:
		return with<DmaMap>(body, [&](auto request) { return map(request, descriptors); });
	case Command::dma_unmap:
		return with<DmaUnmap>(body, [&](auto request) { return unmap(request); });
	case Command::device_info:
		append(reply_.bytes,
		       bytes_of(DeviceInfo{sizeof(DeviceInfo),
					   VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
					   VFIO_PCI_NUM_REGIONS, VFIO_PCI_NUM_IRQS}));
		return {};
	case Command::region_info:
		return with<vfio_region_info>(
			body, [&](auto request) { return describe_region(request); });
	case Command::irq_info:
		return with<vfio_irq_info>(
			body, [&](auto request) { return describe_interrupt(request); });
	case Command::set_irqs:
		return with<SetIrqs>(
			body, [&](auto request) { return set_interrupts(request, descriptors); });
	case Command::region_read:
	case Command::region_write:
		return with<RegionAccess>(body, [&](auto request) {
			return access(command, request, body.subspan(sizeof request));
		});
	case Command::reset:
		device_.reset();
		return {};
	}
	return std::unexpected(std::errc::not_supported);
}

Session::Result Session::negotiate(const Version &version)
{
	if (version.major != 0)
		return std::unexpected(std::errc::not_supported);
	const nlohmann::json capabilities = {{"max_msg_fds", max_descriptors},
					     {"max_data_xfer_size", max_transfer},
					     {"max_dma_maps", announced_dma_maps}};
	const std::string text = nlohmann::json{{"capabilities", capabilities}}.dump();
	append(reply_.bytes, bytes_of(Version{0, 0}));
	append(reply_.bytes, {reinterpret_cast<const u8 *>(text.c_str()), text.size() + 1});
	negotiated_ = true;
	return {};
}

Session::Result Session::map(const DmaMap &request, std::span<Fd> descriptors)
{
	const bool writable = request.flags & DmaMap::writable;
	// QEMU sends no descriptor for memory that it does not share. That is harmless for ROMs
	// and BARs, to which no DMA goes. A writable range at address 0 is the guest's RAM.
	if (descriptors.empty()) {
		if (writable && request.address == 0 && !std::exchange(warned_of_ram_, true))
			log("the guest's RAM is not shared, so the adapter cannot work: start QEMU "
			    "with {}",
			    shared_ram_arguments);
		return {};
	}
	if (const auto error = device_.map({request.address, request.size}, descriptors[0],
					   request.offset, writable))
		return std::unexpected(std::errc(error.value()));
	return {};
}

Session::Result Session::unmap(const DmaUnmap &request)
{
	if (request.flags & ~DmaUnmap::all)
		return invalid;
	device_.unmap(request.flags ? Area{0, ~u64{0}} : Area{request.address, request.size});
	append(reply_.bytes, bytes_of(request));
	return {};
}

Session::Result Session::describe_region(const vfio_region_info &request)
{
	if (request.index >= regions_.size())
		return invalid;
	const Region &region = regions_[request.index];

	vfio_region_info info = {.argsz = sizeof info, .index = request.index, .size = region.size};
	if (region.size)
		info.flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
	std::vector<u8> sparse;
	if (!region.mappable.empty()) {
		append(sparse,
		       bytes_of(vfio_info_cap_header{VFIO_REGION_INFO_CAP_SPARSE_MMAP, 1, 0}));
		append(sparse, bytes_of(std::array<u32, 2>{u32(region.mappable.size()), 0}));
		for (const Area &area : region.mappable)
			append(sparse, bytes_of(area));
		info.flags |= VFIO_REGION_INFO_FLAG_MMAP | VFIO_REGION_INFO_FLAG_CAPS;
		info.argsz += u32(sparse.size());
		// QEMU wants this even in the short reply that only tells it the size.
		info.cap_offset = sizeof info;
		reply_.fd = region.fd;
	}
	append(reply_.bytes, bytes_of(info));
	if (request.argsz >= info.argsz)
		append(reply_.bytes, sparse);
	return {};
}

Session::Result Session::describe_interrupt(const vfio_irq_info &request)
{
	if (request.index >= VFIO_PCI_NUM_IRQS)
		return invalid;
	vfio_irq_info info = {sizeof info, VFIO_IRQ_INFO_EVENTFD, request.index,
			      device_.interrupt_count(request.index)};
	if (request.index == VFIO_PCI_INTX_IRQ_INDEX)
		info.flags |= VFIO_IRQ_INFO_MASKABLE | VFIO_IRQ_INFO_AUTOMASKED;
	append(reply_.bytes, bytes_of(info));
	return {};
}

Session::Result Session::set_interrupts(const SetIrqs &request, std::span<Fd> descriptors)
{
	const u32 total = device_.interrupt_count(request.index);
	if (!fits(request.start, request.count, total))
		return invalid;

	if (!(request.flags & VFIO_IRQ_SET_ACTION_TRIGGER))
		return set_mask(request, descriptors);

	if (request.flags & VFIO_IRQ_SET_DATA_NONE && request.count == 0) {
		for (u32 number = 0; number < total; ++number)
			device_.connect_interrupt(request.index, number, {});
	} else if (request.flags & VFIO_IRQ_SET_DATA_EVENTFD &&
		   (descriptors.empty() || descriptors.size() == request.count)) {
		for (u32 i = 0; i < request.count; ++i)
			device_.connect_interrupt(request.index, request.start + i,
						  descriptors.empty() ? Fd{}
								      : std::move(descriptors[i]));
	} else {
		return invalid;
	}
	return {};
}

// Under KVM, QEMU gives the line an eventfd, which KVM signals when the guest ends the interrupt.
Session::Result Session::set_mask(const SetIrqs &request, std::span<Fd> descriptors)
{
	if (request.index != VFIO_PCI_INTX_IRQ_INDEX)
		return std::unexpected(std::errc::not_supported);
	const bool masks = request.flags & VFIO_IRQ_SET_ACTION_MASK;
	if (request.flags & VFIO_IRQ_SET_DATA_NONE)
		device_.mask_line(masks);
	else if (request.flags & VFIO_IRQ_SET_DATA_EVENTFD && !masks)
		device_.connect_line_unmask(descriptors.empty() ? Fd{} : std::move(descriptors[0]));
	else
		return std::unexpected(std::errc::not_supported);
	return {};
}

Session::Result Session::access(Command command, const RegionAccess &request, ByteView data)
{
	if (request.region >= regions_.size() || request.count == 0 ||
	    request.count > max_transfer ||
	    !fits(request.offset, request.count, regions_[request.region].size))
		return invalid;

	append(reply_.bytes, bytes_of(request));
	if (command == Command::region_read) {
		reply_.bytes.resize(reply_.bytes.size() + request.count);
		device_.read(request.region, request.offset,
			     std::span(reply_.bytes).last(request.count));
	} else if (data.size() == request.count) {
		device_.write(request.region, request.offset, data);
	} else {
		return invalid;
	}
	return {};
}

} // namespace c2::emu::vfio
