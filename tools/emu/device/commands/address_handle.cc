// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/commands/address_handle.h"

namespace c2::emu {

Result<extended::AhCreate::Reply> AddressHandleCommands::serve(const extended::AhCreate &request)
{
	return address_handles_.create({request.pd, request.path}).transform([](u32 handle) {
		return extended::AhCreate::Reply{.ah = handle};
	});
}

Result<extended::AhQuery::Reply> AddressHandleCommands::serve(const extended::AhQuery &request)
{
	const AddressHandle *address = address_handles_.find(request.ah);
	if (!address)
		return refuse(Status::bad_address_handle);
	return extended::AhQuery::Reply{.path = address->path};
}

Result<> AddressHandleCommands::serve(const extended::AhDestroy &request)
{
	return address_handles_.destroy(request.object);
}

} // namespace c2::emu
