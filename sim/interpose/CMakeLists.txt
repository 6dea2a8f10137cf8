verbstorm_library(verbstorm_interpose PARTS cm verbs waits LINK verbstorm_checks verbstorm_faults)
verbstorm_compile_apart(waits/poll_hooks.cpp)  # It must come before any header.

# Makes a program supply rdma-core's symbols, to itself and to every library that it loads.
function(verbstorm_link_pipeline target)
  target_link_libraries(${target} PRIVATE verbstorm_interpose)
  target_link_options(${target} PRIVATE LINKER:--undefined=ibv_open_device,--undefined=poll,--undefined=epoll_ctl
                      "LINKER:--dynamic-list=${PROJECT_SOURCE_DIR}/sim/interpose/exports.list")
endfunction()

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
verbstorm_tests(interpose_test SOURCES ${tests} LINK verbstorm_fabric -Wl,--no-as-needed PkgConfig::rdma)
if(BUILD_TESTING)
  verbstorm_link_pipeline(interpose_test)
  foreach(device rxe siw)
    verbstorm_guest_test(NAME interpose.${device} LABELS ${device} ENVIRONMENT VERBSTORM_TEST_DEVICE=${device}
                         COMMAND interpose_test)
  endforeach()
  add_test(NAME interpose.rtrs-imports
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/imports_test.sh $<TARGET_FILE:verbstorm> $<TARGET_FILE:rtrs>)
  add_test(NAME interpose.exports
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.sh $<TARGET_FILE:verbstorm> ${rdma_LINK_LIBRARIES})
  set_tests_properties(interpose.exports interpose.rtrs-imports PROPERTIES LABELS unit)
endif()
