// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "vfio/qemu.h"

#include <cstdio>
#include <memory>

#include <nlohmann/json.hpp>

#include "base/log.h"

namespace c2::emu::vfio {
namespace {

constexpr std::pair first_with_vfio_user{10, 1};
// QEMU drops the device for good when a reply comes later than this. Its default is 5 s.
constexpr int reply_timeout_ms = 600'000;

std::string shell_word(std::string_view text)
{
	std::string word = "'";
	for (const char letter : text)
		word += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
	return word + "'";
}

} // namespace

std::string qemu_arguments(const std::filesystem::path &socket)
{
	const nlohmann::json device = {
		{"driver", "vfio-user-pci"},
		{"x-msg-timeout", reply_timeout_ms},
		{"socket", {{"type", "unix"}, {"path", absolute(socket).string()}}}};
	return std::format("{} -device {}", shared_ram_arguments, shell_word(device.dump()));
}

void check_qemu_version()
{
	// NOLINTNEXTLINE(cert-env33-c): the command is fixed
	FILE *opened = popen("qemu-system-x86_64 --version 2>/dev/null", "re");
	const std::unique_ptr<FILE, int (*)(FILE *)> output(opened, pclose);
	std::pair version{0, 0};
	// NOLINTNEXTLINE(cert-err34-c): a wrong number costs only a message
	if (output &&
	    fscanf(opened, "QEMU emulator version %4d.%4d", &version.first, &version.second) == 2 &&
	    version < first_with_vfio_user)
		log("the QEMU on the PATH is {}.{}, and vfio-user-pci came with 10.1: install a "
		    "newer one, on Debian 13 from trixie-backports",
		    version.first, version.second);
}

} // namespace c2::emu::vfio
