# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What is installed without being built: the driver's source, the lab and the man pages.
set(root ${PROJECT_SOURCE_DIR})

function(install_driver_source destination)
	install(FILES ${root}/Kbuild DESTINATION ${destination})
	install(DIRECTORY ${root}/drivers ${root}/include DESTINATION ${destination})
endfunction()

configure_file(dkms.conf.in dkms.conf @ONLY)
install_driver_source(src/c2-${PROJECT_VERSION})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dkms.conf DESTINATION src/c2-${PROJECT_VERSION})
install(FILES 76-c2.rules DESTINATION lib/udev/rules.d)

# The lab builds c2 for its guests, whose kernel and rdma-core need not be the host's.
set(lab ${CMAKE_INSTALL_DATADIR}/c2)
install_driver_source(${lab})
install(FILES ${root}/CMakeLists.txt ${root}/Makefile ${root}/VERSION DESTINATION ${lab})
install(DIRECTORY ${root}/userspace-provider DESTINATION ${lab})
install(DIRECTORY ${root}/tools DESTINATION ${lab} USE_SOURCE_PERMISSIONS
	REGEX "/(__pycache__|tools/dev)$" EXCLUDE)
file(RELATIVE_PATH lab_command ${CMAKE_INSTALL_FULL_BINDIR}
	${CMAKE_INSTALL_FULL_DATADIR}/c2/tools/c2lab)
file(CREATE_LINK ${lab_command} ${CMAKE_CURRENT_BINARY_DIR}/c2lab SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/c2lab TYPE BIN)

set(man ${root}/Documentation/man)
add_custom_target(c2lab_man ALL BYPRODUCTS c2lab.1 VERBATIM
	COMMAND ${CMAKE_COMMAND} -E env PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=${root}/tools/lab
		argparse-manpage --module c2lab.arguments --function make_parser --output c2lab.1
		--description "virtual machines with RDMA devices" --project-name c2
		--version ${PROJECT_VERSION})
install(FILES ${man}/c2emu.1 ${CMAKE_CURRENT_BINARY_DIR}/c2lab.1
	DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${man}/libc2.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)
