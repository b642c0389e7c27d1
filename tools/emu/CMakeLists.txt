# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(NETLINK REQUIRED IMPORTED_TARGET libnl-route-3.0 libmnl libnftnl libnftables)

file(GLOB layers CONFIGURE_DEPENDS adapter/*.cc base/*.cc iwarp/*.cc net/*.cc pci/*.cc vfio/*.cc)
add_library(c2_emulator STATIC ${layers})
target_include_directories(c2_emulator PUBLIC .)
target_link_libraries(c2_emulator
	PUBLIC c2_headers
	PRIVATE c2_warnings nlohmann_json::nlohmann_json PkgConfig::ISAL PkgConfig::NETLINK)

add_executable(c2emu main.cc)
target_link_libraries(c2emu PRIVATE c2_emulator c2_warnings CLI11::CLI11)
