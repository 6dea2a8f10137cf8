verbstorm_library(verbstorm_fuzz LINK verbstorm_run rapidcheck)
if(NOT BUILD_TESTING)
  return()
endif()

verbstorm_tests(fuzz_test SOURCES generator_test.cpp LINK verbstorm_fuzz)
verbstorm_link_pipeline(fuzz_test)
if(NOT VERBSTORM_SANITIZER)
  target_sources(fuzz_test PRIVATE library_test.cpp)
  set_source_files_properties(library_test.cpp PROPERTIES
                              COMPILE_DEFINITIONS VERBSTORM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
