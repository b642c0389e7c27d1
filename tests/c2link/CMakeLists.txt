# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# With C2_UNIT_TESTS, the tests on the simulated network; otherwise the guests' programs.
set(CMAKE_CXX_STANDARD 20)

include_directories(${PROJECT_SOURCE_DIR}/lib/c2link/src)
link_libraries(c2link::c2link $<TARGET_NAME_IF_EXISTS:c2_warnings>)

if(C2_FUZZ)
	add_executable(fuzz_c2link fuzz.cc simulation.cc)
	target_link_options(fuzz_c2link PRIVATE -fsanitize=fuzzer)
	unity_build(fuzz_c2link)
endif()

find_package(GTest REQUIRED)
if(C2_UNIT_TESTS)
	add_executable(c2link_test
		close_test.cc common_test.cc fault_test.cc fuzz.cc long_message_test.cc
		protocol_test.cc simulation.cc)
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
