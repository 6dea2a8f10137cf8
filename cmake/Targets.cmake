# How a folder becomes a library, and its *_test.cpp files a test program.

include(GoogleTest)

# Parsing the standard library is most of the cost of a small file, so it is done once.
set(common_headers <algorithm> <array> <atomic> <chrono> <condition_variable> <deque> <filesystem> <functional>
    <map> <memory> <mutex> <optional> <span> <string> <string_view> <thread> <tuple> <unordered_map> <variant>
    <vector> <fmt/format.h>)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
function(precompile name)
  cmake_parse_arguments(arg "" "" "OPTIONS;HEADERS;LINK" ${ARGN})
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt ${arg_LINK})
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${name} PRIVATE ${common_headers} ${arg_HEADERS})
endfunction()
set(test_headers HEADERS <gmock/gmock.h> <gtest/gtest.h> LINK GTest::gmock)
precompile(verbstorm_pch)
precompile(verbstorm_test_pch OPTIONS -O0 ${test_headers})
if(sanitize)
  precompile(verbstorm_pch_sanitized OPTIONS -O1 ${sanitize})
  precompile(verbstorm_test_pch_sanitized OPTIONS -O0 ${sanitize} ${test_headers})
endif()

# verbstorm_folder(FOLDER [asan] [tsan]): adds a folder, instrumented and tested under the sanitizers named.
# Under any other it is compiled as for release, and its tests are left to that build. The sanitizers are there
# to judge the stack, and instrumenting the rest would only slow down building and fuzzing.
function(verbstorm_folder folder)
  get_directory_property(options COMPILE_OPTIONS)
  if(sanitize AND (VERBSTORM_SANITIZER IN_LIST ARGN OR VERBSTORM_SANITIZE_ALL))
    set(pch_flavour _sanitized)
    add_compile_options(-O1 ${sanitize})
  elseif(sanitize)
    set(BUILD_TESTING OFF)
  endif()
  add_subdirectory(${folder})
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
endfunction()

# Gives a target the project's include root and the precompiled headers.
function(verbstorm_defaults target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE fmt::fmt)
  target_precompile_headers(${target} REUSE_FROM verbstorm_pch${pch_flavour})
endfunction()

# verbstorm_library(NAME [LINK lib...]): a static library of this folder's sources, tests aside.
function(verbstorm_library name)
  cmake_parse_arguments(arg "" "" "LINK" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
  add_library(${name} STATIC ${sources} ${PROJECT_BINARY_DIR}/empty.cpp)
  verbstorm_defaults(${name})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
endfunction()

# verbstorm_test_program(NAME [SOURCES file...] [LINK lib...]): a GoogleTest program, by default of
# this folder's *_test.cpp files. It is not registered with ctest.
function(verbstorm_test_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *_test.cpp)
  endif()
  add_executable(${name} ${arg_SOURCES} ${PROJECT_BINARY_DIR}/empty.cpp)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LINK} fmt::fmt GTest::gmock GTest::gtest_main)
  target_precompile_headers(${name} REUSE_FROM verbstorm_test_pch${pch_flavour})
endfunction()

# verbstorm_tests(NAME ...): the same, with each case registered under the label "unit".
function(verbstorm_tests name)
  if(BUILD_TESTING)
    verbstorm_test_program(${name} ${ARGN})
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         PROPERTIES LABELS unit TIMEOUT 300)
  endif()
endfunction()
