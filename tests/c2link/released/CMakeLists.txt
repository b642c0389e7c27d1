# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The c2link programs of the source in RELEASE, built against an installed c2link.
cmake_minimum_required(VERSION 3.25)
project(released_programs CXX)

# The tests choose the library with LD_LIBRARY_PATH.
set(CMAKE_SKIP_BUILD_RPATH ON)

find_package(c2link 0.1 REQUIRED)
link_libraries(c2link::c2link)

add_executable(echo_server ${RELEASE}/lib/c2link/examples/echo_server.cc)
add_executable(echo_client ${RELEASE}/lib/c2link/examples/echo_client.cc)
add_executable(c2link_peer ${RELEASE}/tests/c2link/peer.cc)
target_link_options(c2link_peer PRIVATE LINKER:--wrap=rdma_create_qp,--wrap=rdma_destroy_qp)
