# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(NETLINK REQUIRED IMPORTED_TARGET libnl-route-3.0 libmnl libnftnl libnftables)

file(GLOB layers CONFIGURE_DEPENDS adapter/*.cc base/*.cc control/*.cc iwarp/*.cc net/*.cc pci/*.cc vfio/*.cc)
add_library(c2_emulator STATIC ${layers})
unity_build(c2_emulator)
target_include_directories(c2_emulator PUBLIC .)
target_link_libraries(c2_emulator
	PUBLIC c2_headers
	PRIVATE c2_warnings nlohmann_json::nlohmann_json PkgConfig::ISAL PkgConfig::NETLINK
		PkgConfig::SECCOMP)

add_executable(c2emu main.cc)
target_link_libraries(c2emu PRIVATE c2_emulator c2_warnings CLI11::CLI11)
target_compile_definitions(c2emu PRIVATE C2_VERSION="${PROJECT_VERSION}")
install(TARGETS c2emu)
