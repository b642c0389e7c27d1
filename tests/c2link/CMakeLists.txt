# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# With C2_UNIT_TESTS, the tests on the simulated network; otherwise the guests' programs.
# As a project of its own, with clang, it builds the fuzzer.
cmake_minimum_required(VERSION 3.25)
project(c2link_tests CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(library ${CMAKE_CURRENT_SOURCE_DIR}/../../lib/c2link)

if(PROJECT_IS_TOP_LEVEL)
	add_compile_options(-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
	add_compile_definitions(_GLIBCXX_ASSERTIONS)
	add_link_options(-fsanitize=fuzzer,address,undefined)
	set(CMAKE_UNITY_BUILD ON)
	add_subdirectory(${library} c2link)
endif()

include_directories(${library}/src)
link_libraries(c2link::c2link $<TARGET_NAME_IF_EXISTS:c2_warnings>)

if(PROJECT_IS_TOP_LEVEL)
	add_executable(c2link_fuzzer fuzz.cc simulation.cc)
	return()
endif()

find_package(GTest REQUIRED)
if(C2_UNIT_TESTS)
	add_executable(c2link_test common_test.cc fault_test.cc fuzz.cc simulation.cc)
	target_link_libraries(c2link_test GTest::gtest_main)
	unity_build(c2link c2link_test)
	include(GoogleTest)
	gtest_discover_tests(c2link_test TEST_PREFIX c2link. DISCOVERY_MODE PRE_TEST)
else()
	add_executable(c2link_device_test common_test.cc device_test.cc)
	# The time goes into compiling it, not into running it.
	target_compile_options(c2link_device_test PRIVATE -O0)
	target_link_libraries(c2link_device_test GTest::gtest)
	unity_build(c2link c2link_device_test)

	add_executable(c2link_peer peer.cc)
	target_link_options(c2link_peer PRIVATE LINKER:--wrap=rdma_create_qp,--wrap=rdma_destroy_qp)
endif()
