verbstorm_library(verbstorm_guest LINK verbstorm_net nlohmann_json::nlohmann_json)

foreach(script guest-setup private-apt)
  configure_file(share/${script} ${PROJECT_BINARY_DIR}/share/verbstorm/${script} COPYONLY)
endforeach()

# A program that only the bench starts.
function(verbstorm_private_program target)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/verbstorm)
endfunction()

add_subdirectory(agent)

add_executable(guest-test programs/guest_test_runner.cpp)
add_executable(verbstorm::guest-test ALIAS guest-test)
verbstorm_defaults(guest-test)
target_link_libraries(guest-test PRIVATE verbstorm_guest)
# One level down, like bin, so that it finds lib and share.
set_target_properties(guest-test PROPERTIES OUTPUT_NAME verbstorm-guest-test
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
