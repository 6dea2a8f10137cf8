add_subdirectory(shared)
add_subdirectory(preload)
add_subdirectory(stock)
verbstorm_library(verbstorm_exec LINK verbstorm_exec_shared verbstorm_net verbstorm_run verbstorm_report)
verbstorm_compile_apart(finding_file.cpp)

verbstorm_tests(exec_test LINK verbstorm_exec)
set_source_files_properties(exec_test.cpp PROPERTIES COMPILE_DEFINITIONS VERBSTORM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Other people's programs are not built with a sanitizer, and are slow with its runtime forced on them.
if(BUILD_TESTING AND NOT VERBSTORM_SANITIZER)
  add_subdirectory(programs)
  foreach(case dlopen epoll sync_id extended_api crash asan fork refusals scripts hang left_waiting
               handled_refusals possible_faults library_objects symbolic_rdmacm piped_lists as_alone deaths lost_journal endless_retries slow_disconnect
               suppressions sweep interrupted_sweep rping_race)
    verbstorm_guest_test(NAME exec.${case} LABELS rxe exec TIMEOUT 1500
                         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exec_test.sh ${PROJECT_BINARY_DIR} ${case})
  endforeach()
endif()
