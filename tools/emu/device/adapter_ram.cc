// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/adapter_ram.h"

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

AdapterRam::AdapterRam(u64 size)
	: file_(make_file(size)), mapping_(file_.get(), 0, size, PROT_READ | PROT_WRITE)
{
	must(mapping_.bytes().empty() ? -1 : 0, "map the adapter's RAM");
}

Heap AdapterRam::heap() const
{
	return {layout::heap, mapping_.bytes().subspan(bar::min_ram_size)};
}

void AdapterRam::clear(u64 bar_offset, u64 length)
{
	fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, off_t(bar_offset),
		  off_t(length));
}

QueueMemory AdapterRam::allocate(u32 size)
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
	return lend(start, size);
}

QueueMemory AdapterRam::borrow(u32 offset, u64 size)
{
	if (offset % sizeof(IndexBlock) || !heap().contains(offset, size))
		return {};
	return lend(offset, u32(size));
}

QueueMemory AdapterRam::lend(u32 offset, u32 size)
{
	clear(u64{window_origin} + offset, size);
	const auto release = [this, offset, size](u8 *) {
		clear(u64{window_origin} + offset, size);
		allocated_.erase(offset);
	};
	return {window(offset), release};
}

} // namespace c2::emu
