// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/adapter_ram.h"

#include <fcntl.h>

#include <c2/ring.h>

namespace c2::emu {
namespace {

Fd make_file(u64 size)
{
	Fd file(must(memfd_create("c2-ram", MFD_CLOEXEC | MFD_ALLOW_SEALING),
		     "create the adapter's RAM"));
	must(ftruncate(file.get(), off_t(size)), "size the adapter's RAM");
	must(fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL),
	     "seal the adapter's RAM");
	return file;
}

} // namespace

AdapterRam::Block::Block(AdapterRam &ram, u32 offset, u32 size)
	: ram_(&ram), offset_(offset), size_(size)
{
	ram.clear(u64{window_origin} + offset, size);
}

AdapterRam::Block::Block(Block &&other) noexcept
	: ram_(std::exchange(other.ram_, nullptr)), offset_(other.offset_), size_(other.size_)
{
}

AdapterRam::Block &AdapterRam::Block::operator=(Block other) noexcept
{
	std::swap(ram_, other.ram_);
	std::swap(offset_, other.offset_);
	std::swap(size_, other.size_);
	return *this;
}

AdapterRam::Block::~Block()
{
	if (!ram_)
		return;
	ram_->clear(u64{window_origin} + offset_, size_);
	ram_->allocated_.erase(offset_);
}

AdapterRam::AdapterRam(u64 size)
	: file_(make_file(size)), mapping_(file_.get(), 0, size, PROT_READ | PROT_WRITE)
{
	must(mapping_.bytes().empty() ? -1 : 0, "map the adapter's RAM");
}

bool AdapterRam::in_heap(u64 offset, u64 length) const
{
	return offset >= layout::heap && fits(offset - layout::heap, length, heap_size());
}

void AdapterRam::clear(u64 bar_offset, u64 length)
{
	fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, off_t(bar_offset),
		  off_t(length));
}

std::optional<AdapterRam::Block> AdapterRam::allocate(u32 size)
{
	size = round_up(size, page_size);
	u32 start = layout::pool;
	for (const auto &[offset, taken] : allocated_) {
		if (offset - start >= size)
			break;
		start = offset + taken;
	}
	if (!fits(start, size, layout::pool_end))
		return {};
	allocated_.emplace(start, size);
	return Block(*this, start, size);
}

std::optional<AdapterRam::Block> AdapterRam::borrow(u32 offset, u64 size)
{
	if (offset % sizeof(IndexBlock) || !in_heap(offset, size))
		return {};
	return Block(*this, offset, u32(size));
}

} // namespace c2::emu
