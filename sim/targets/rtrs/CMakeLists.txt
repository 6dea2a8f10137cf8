add_subdirectory(kernel_rnbd)
verbstorm_library(verbstorm_scenario LINK verbstorm_interpose verbstorm_fabric verbstorm_sched verbstorm_net
                  verbstorm_report verbstorm_kernel verbstorm_kernel_rnbd rtrs_rnbd rtrs verbstorm_run)

# It is compiled part by part, so that a program can link the format without the player.
set_target_properties(verbstorm_scenario PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(part format peer player referee rnbd)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
  target_sources(verbstorm_scenario PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${part})
endforeach()

if(BUILD_TESTING)
  verbstorm_tests(scenario_test SOURCES kernel_limits_test.cpp play_test.cpp format/format_test.cpp
                  peer/rules_test.cpp player/workload_test.cpp referee/referee_test.cpp rnbd/model_test.cpp
                  LINK verbstorm_rtrs_run)
  verbstorm_link_pipeline(scenario_test)
  set_source_files_properties(format/format_test.cpp PROPERTIES
                              COMPILE_DEFINITIONS VERBSTORM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_test(NAME scenario/command-line
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.sh $<TARGET_FILE:verbstorm> ${VERBSTORM_SANITIZER})
  set_tests_properties(scenario/command-line PROPERTIES LABELS sim TIMEOUT 300)
  verbstorm_guest_test(NAME scenario/kernel-log LABELS rxe
                       COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernel_log_test.sh $<TARGET_FILE:verbstorm>)
endif()

# These hand the stack's objects from task to task, in ways that ThreadSanitizer has to see.
if(VERBSTORM_SANITIZER STREQUAL "tsan")
  file(GLOB player CONFIGURE_DEPENDS play.cpp player/*.cpp rnbd/driver.cpp rnbd/forgeries.cpp)
  set_source_files_properties(${player} PROPERTIES COMPILE_OPTIONS "${sanitize}" SKIP_PRECOMPILE_HEADERS ON)
endif()
