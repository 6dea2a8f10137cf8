if(NOT BUILD_TESTING)
  return()
endif()

set(campaigns ${CMAKE_CURRENT_SOURCE_DIR}/campaigns $<TARGET_FILE:verbstorm>)
function(campaign_test)
  list(JOIN ARGN . name)
  add_test(NAME fuzz.${name} COMMAND ${campaigns} ${ARGN})
  set_tests_properties(fuzz.${name} PROPERTIES LABELS "sim;fuzz" TIMEOUT 900)
endfunction()

if(VERBSTORM_SANITIZER STREQUAL "tsan")
  campaign_test(the_correct_stack_survives 100)
elseif(VERBSTORM_SANITIZER STREQUAL "asan")
  campaign_test(the_correct_stack_survives 3000)
  file(GLOB patches CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/scenarios/defects/*.patch)
  foreach(patch IN LISTS patches)
    cmake_path(GET patch STEM defect)
    campaign_test(it_finds ${defect})
  endforeach()
else()
  verbstorm_tests(library_test LINK verbstorm_rtrs_target verbstorm_search)
  verbstorm_link_pipeline(library_test)
  set_source_files_properties(library_test.cpp PROPERTIES
                              COMPILE_DEFINITIONS VERBSTORM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  campaign_test(the_correct_stack_survives 20000)
  foreach(case every_strategy_searches_a_file a_seed_decides_the_trace a_finding_is_shrunk_and_replays
          a_replay_says_where_it_diverged a_replay_stops_in_gdb findings_are_grouped_by_cause
          an_interrupt_loses_nothing a_killed_campaign_is_no_pass merge_takes_large_files
          a_piped_scenario_outlasts_its_pipe a_long_run_is_no_hang two_lines_are_two_findings
          a_sweep_is_a_campaign reports_say_where_they_come_from
          merge_joins_findings_from_moved_folders stored_results_still_open bad_usage_is_refused)
    campaign_test(${case})
  endforeach()
  campaign_test(a_program_gets_a_guest_for_each_job)  # It starts them itself.
  set_tests_properties(fuzz.a_program_gets_a_guest_for_each_job PROPERTIES LABELS "guest;vm;fuzz" SKIP_RETURN_CODE 77)
  # In a guest, since Open MPI 5 will not keep to loopback on a machine that has a network card.
  verbstorm_guest_test(NAME fuzz.shards_under_mpirun_merge_into_the_whole LABELS vm fuzz
                       COMMAND ${campaigns} shards_under_mpirun_merge_into_the_whole)
  foreach(backend rxe siw)
    verbstorm_guest_test(NAME fuzz.real_devices_run_generated_scenarios.${backend} LABELS ${backend} fuzz
                         COMMAND ${campaigns} real_devices_run_generated_scenarios ${backend})
  endforeach()
  verbstorm_guest_test(NAME fuzz.an_interrupt_does_not_wait_for_real_devices LABELS rxe fuzz
                       COMMAND ${campaigns} an_interrupt_does_not_wait_for_real_devices)
endif()
