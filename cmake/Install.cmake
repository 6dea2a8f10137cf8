# cmake --install, and the Debian package. The programs find their libraries and data relative to themselves,
# so the layout under the prefix is fixed and an installation can be moved.

include(CMakePackageConfigHelpers)
set(package ${PROJECT_SOURCE_DIR}/tools/package)
set(cmake_folder lib/cmake/verbstorm)

set_target_properties(verbstorm-testing PROPERTIES EXPORT_NAME testing)
set(installed verbstorm rtrs-blk rtrs rtrs_rnbd verbstorm-testing)
set_target_properties(${installed} guest-test PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS ${installed} EXPORT verbstorm RUNTIME DESTINATION bin LIBRARY DESTINATION lib
        INCLUDES DESTINATION include)
install(TARGETS guest-test EXPORT verbstorm RUNTIME DESTINATION libexec)
install(TARGETS kernel-runner RUNTIME DESTINATION libexec)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/verbstorm DESTINATION lib USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/verbstorm DESTINATION share USE_SOURCE_PERMISSIONS)
install(DIRECTORY rtrs/include/ sim/targets/program/fixture/include/ DESTINATION include)
install(DIRECTORY scenarios DESTINATION share/verbstorm
        FILES_MATCHING PATTERN *.yaml PATTERN *.json PATTERN defects EXCLUDE)
install(FILES LICENSE DESTINATION share/doc/verbstorm RENAME copyright)

# The manual keeps the checkout's layout, and brings along whatever it links to.
file(GLOB manual CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} README.md CHANGELOG.md docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
set(documents ${manual})
foreach(page IN LISTS manual)
  cmake_path(GET page PARENT_PATH folder)
  file(READ ${page} text)
  string(REPLACE "](" "<link>" text "${text}") # CMake's lists cannot hold a lone bracket.
  string(REGEX MATCHALL "<link>[-A-Za-z0-9_./]+[#)]" links "${text}")
  foreach(link IN LISTS links)
    string(REGEX REPLACE "^<link>(.*[^/])/?.$" "\\1" link "${link}")
    cmake_path(APPEND folder ${link} OUTPUT_VARIABLE path)
    cmake_path(NORMAL_PATH path)
    list(APPEND documents ${path})
  endforeach()
endforeach()
list(REMOVE_DUPLICATES documents)
foreach(path IN LISTS documents)
  cmake_path(GET path PARENT_PATH folder)
  if(IS_DIRECTORY ${PROJECT_SOURCE_DIR}/${path})
    install(DIRECTORY ${path} DESTINATION share/doc/verbstorm/${folder} PATTERN CMakeLists.txt EXCLUDE)
  elseif(EXISTS ${PROJECT_SOURCE_DIR}/${path})
    install(FILES ${path} DESTINATION share/doc/verbstorm/${folder})
  endif()
endforeach()

foreach(program verbstorm rtrs-blk)
  set(page ${PROJECT_BINARY_DIR}/share/man/man1/${program}.1)
  add_custom_command(OUTPUT ${page} COMMAND ${package}/man-page $<TARGET_FILE:${program}> ${page}
                     DEPENDS ${program} ${package}/man-page ${package}/${program}.roff)
  list(APPEND pages ${page})
  install(FILES ${package}/completion.bash DESTINATION share/bash-completion/completions RENAME ${program})
endforeach()
add_custom_target(man-pages ALL DEPENDS ${pages})
install(FILES ${pages} DESTINATION share/man/man1)

install(EXPORT verbstorm NAMESPACE verbstorm:: FILE targets.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(verbstorm-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${package}/verbstorm-config.cmake ${PROJECT_BINARY_DIR}/verbstorm-config-version.cmake
              cmake/GuestTests.cmake cmake/ScenarioTests.cmake cmake/UnitTests.cmake cmake/ListUnitTests.cmake
        DESTINATION ${cmake_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The verbstorm authors")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "It runs scenarios and fuzzes schedules on a simulated fabric, and on real\nSoft-RoCE and Soft-iWARP devices in a QEMU guest.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libgtest-dev, rdmacm-utils, ibverbs-utils, iproute2")
# Beyond the shared libraries: what the guest needs, and what the headers include.
file(READ ci/packages listed)
string(REGEX MATCH "\\[guest\\]\n([^[]*)" listed "${listed}")
string(REGEX MATCHALL "[^\n]+" needed "${CMAKE_MATCH_1}")
list(TRANSFORM needed REPLACE " .*" "")
list(APPEND needed libexpected-dev)
list(JOIN needed ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)

# An outside project could not link to sanitized libraries.
if(BUILD_TESTING AND NOT VERBSTORM_SANITIZER)
  add_subdirectory(${package}/tests)
endif()
