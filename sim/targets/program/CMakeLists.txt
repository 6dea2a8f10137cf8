add_subdirectory(shared)
add_subdirectory(preload)
add_subdirectory(stock)
verbstorm_library(verbstorm_exec PARTS search verdict LINK verbstorm_exec_shared verbstorm_guest verbstorm_net verbstorm_process verbstorm_run verbstorm_report)
verbstorm_compile_apart(search/finding_file.cpp)

verbstorm_tests(exec_test LINK verbstorm_exec)
set_source_files_properties(exec_test.cpp PROPERTIES COMPILE_DEFINITIONS VERBSTORM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Other people's programs are not built with a sanitizer, and are slow with its runtime forced on them.
if(BUILD_TESTING AND NOT VERBSTORM_SANITIZER)
  add_subdirectory(programs)
  add_subdirectory(bugs)
  set(on_either dlopen epoll sync_id extended_api crash asan fork scripts hang left_waiting possible_faults
      library_objects symbolic_rdmacm piped_lists deaths endless_retries slow_disconnect suppressions sweep server)
  foreach(case IN LISTS on_either ITEMS refusals handled_refusals as_alone lost_journal interrupted_sweep timing_fuzz
          slow_asan_report)
    verbstorm_guest_test(NAME exec.${case} LABELS rxe exec TIMEOUT 1500
                         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exec_test.sh ${PROJECT_BINARY_DIR} ${case})
  endforeach()
  foreach(case IN LISTS on_either)
    add_test(NAME exec.sim.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exec_test.sh ${PROJECT_BINARY_DIR} ${case})
    set_tests_properties(exec.sim.${case} PROPERTIES LABELS "exec;sim" TIMEOUT 600 ENVIRONMENT BACKEND=sim)
  endforeach()
  set(on_either link route flapping crash must_recover sleeping_hang saved_suppressions own_crash_handler unit_tests)
  foreach(case IN LISTS on_either)
    verbstorm_guest_test(NAME search.${case} LABELS rxe exec TIMEOUT 1500
                         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/search_test.sh ${PROJECT_BINARY_DIR} ${case})
  endforeach()
  foreach(case IN LISTS on_either ITEMS news_during_connect polling_through_a_hold start_is_not_paused
          sweep_sorts aim error_path_leak replay_keeps_options)
    add_test(NAME search.sim.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/search_test.sh ${PROJECT_BINARY_DIR} ${case})
    set_tests_properties(search.sim.${case} PROPERTIES LABELS "exec;sim" TIMEOUT 600 ENVIRONMENT BACKEND=sim)
  endforeach()
  foreach(case like_linux nothing_of_the_host refusals deadlock sanitizers connection divergence gdb rping_channel_race
               rping_shared_id_race jobs_agree nothing_outlives pyverbs)
    add_test(NAME simulated.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/simulated_test.sh ${PROJECT_BINARY_DIR} ${case})
    set_tests_properties(simulated.${case} PROPERTIES LABELS "exec;sim" TIMEOUT 600)
  endforeach()
endif()
