# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
cmake_minimum_required(VERSION 3.25)
project(c2link VERSION 0.2.0 DESCRIPTION "Reliable messaging over RDMA" LANGUAGES CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(PkgConfig REQUIRED)
pkg_check_modules(c2link_rdma REQUIRED IMPORTED_TARGET librdmacm libibverbs)

add_library(c2link
	src/address.cc src/base.cc src/channel.cc src/channel_core.cc src/connection.cc src/group.cc
	src/lane.cc src/node.cc src/reactor.cc src/send_queue.cc src/session.cc src/staging.cc
	src/verbs_link.cc src/verbs_reactor.cc src/wire.cc)
add_library(c2link::c2link ALIAS c2link)
target_compile_features(c2link PUBLIC cxx_std_20)
target_compile_options(c2link PRIVATE -fno-semantic-interposition)
target_include_directories(c2link PUBLIC
	$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
	$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(c2link
	PUBLIC PkgConfig::c2link_rdma
	PRIVATE $<BUILD_INTERFACE:$<TARGET_NAME_IF_EXISTS:c2_warnings>>)
set_target_properties(c2link PROPERTIES
	POSITION_INDEPENDENT_CODE ON
	VERSION ${PROJECT_VERSION}
	SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The pkg-config file finds the prefix from its own place, so that an installation can be moved.
file(RELATIVE_PATH pc_to_libdir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_to_includedir
	${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(c2link.pc.in c2link.pc @ONLY)
# The API stays from one version to the next, although the ABI need not.
write_basic_package_version_file(c2link-config-version.cmake COMPATIBILITY SameMajorVersion)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/c2link)
install(TARGETS c2link EXPORT c2link-targets)
install(EXPORT c2link-targets NAMESPACE c2link:: DESTINATION ${package_directory})
install(FILES c2link-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/c2link-config-version.cmake
	DESTINATION ${package_directory})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/c2link.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(DIRECTORY include/c2link TYPE INCLUDE)
