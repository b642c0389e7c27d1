/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What a user must know to point QEMU at the server.
#pragma once

#include <filesystem>
#include <string>

namespace c2::emu::vfio {

inline constexpr auto shared_ram_arguments =
	"-m 2G -object memory-backend-memfd,id=ram,size=2G,share=on -machine memory-backend=ram";

// QEMU's arguments for shared RAM and for the device, quoted for a shell.
std::string qemu_arguments(const std::filesystem::path &socket);

// Logs the remedy if the QEMU on the PATH is too old to be a client.
void check_qemu_version();

} // namespace c2::emu::vfio
