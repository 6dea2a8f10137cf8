# Programs that run where no shared library can be had, or where loading one would be slow: static, and so
# never sanitized.
foreach(property COMPILE_OPTIONS LINK_OPTIONS)
  get_directory_property(options ${property})
  list(FILTER options EXCLUDE REGEX "sanitize")
  set_directory_properties(PROPERTIES ${property} "${options}")
endforeach()
set(CMAKE_CXX_FLAGS_RELEASE -O1)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -static)
set(CMAKE_REQUIRED_LIBRARIES ${nl_STATIC_LIBRARIES})
check_cxx_source_compiles("int main() {}" VERBSTORM_LINKS_STATICALLY)

add_library(verbstorm_host_plain STATIC ../channel.cpp ../../net/devices.cpp ../../net/links.cpp ../../net/netlink.cpp ../../host/system.cpp)
target_include_directories(verbstorm_host_plain PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(verbstorm_host_plain SYSTEM PRIVATE ${nl_INCLUDE_DIRS})
target_link_libraries(verbstorm_host_plain PUBLIC ${nl_STATIC_LIBRARIES})

add_executable(remove-device ../../net/programs/remove_device.cpp)
target_link_libraries(remove-device PRIVATE verbstorm_host_plain)
verbstorm_private_program(remove-device)
add_dependencies(verbstorm_net remove-device)

add_executable(verify-io ../programs/verify_io.cpp)
target_link_libraries(verify-io PRIVATE verbstorm_host_plain)
verbstorm_private_program(verify-io)
add_dependencies(verbstorm_guest verify-io)

if(VERBSTORM_LINKS_STATICALLY)
  target_link_options(verbstorm_host_plain INTERFACE -static -s)
  add_executable(guest-agent boot.cpp command.cpp main.cpp mounts.cpp processors.cpp)
  target_link_libraries(guest-agent PRIVATE verbstorm_host_plain)
  verbstorm_private_program(guest-agent)
  add_dependencies(verbstorm_guest guest-agent)
else()
  message(STATUS "No static libc, libstdc++ and libnl: this build will have no guest")
endif()
