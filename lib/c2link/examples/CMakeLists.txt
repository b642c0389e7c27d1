# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A project of its own, which uses the installed library.
cmake_minimum_required(VERSION 3.25)
project(c2link_examples CXX)

find_package(c2link 0.1 REQUIRED)

add_executable(echo_server echo_server.cc)
add_executable(echo_client echo_client.cc)
target_link_libraries(echo_server PRIVATE c2link::c2link)
target_link_libraries(echo_client PRIVATE c2link::c2link)

find_path(ASIO_INCLUDE_DIR asio.hpp)
if(ASIO_INCLUDE_DIR)
	add_executable(asio_client asio_client.cc)
	target_include_directories(asio_client SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
	target_link_libraries(asio_client PRIVATE c2link::c2link)
else()
	message(STATUS "Asio is not installed, so asio_client is left out")
endif()
