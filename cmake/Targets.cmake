# How a folder becomes a library, and its *_test.cpp files a test program.

include(GoogleTest)

# Parsing the standard library is most of the cost of a small file, so it is done once. What a header's inline
# functions use is still instantiated for every file, so the stack, whose files are compiled one by one, has less.
set(common_headers <algorithm> <array> <atomic> <chrono> <functional> <map> <memory> <mutex> <optional> <span> <string>
    <string_view> <vector>)
set(bench_headers <condition_variable> <deque> <filesystem> <thread> <tuple> <unordered_map> <variant> <fmt/format.h>)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
function(precompile name)
  cmake_parse_arguments(arg "" "" "OPTIONS;HEADERS;LINK" ${ARGN})
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${name} PRIVATE ${common_headers} ${arg_HEADERS})
endfunction()
function(precompile_all flavour)
  precompile(stack_pch${flavour} OPTIONS ${ARGN} HEADERS <infiniband/verbs.h> <rdma/rdma_cma.h> <tl/expected.hpp>)
  precompile(bench_pch${flavour} OPTIONS ${ARGN} HEADERS ${bench_headers} LINK fmt::fmt)
  precompile(test_pch${flavour} OPTIONS ${ARGN} -O0 HEADERS ${bench_headers} <gmock/gmock.h> <gtest/gtest.h>
             LINK fmt::fmt GTest::gmock)
endfunction()
precompile_all("")
if(sanitize)
  precompile_all(_sanitized -O1 ${sanitize})
endif()

# verbstorm_folder(FOLDER [asan] [tsan] [unblamed]): adds a folder, instrumented and tested under the sanitizers named.
# Under any other it is compiled as for release, and its tests are left to that build. The sanitizers are there
# to judge the stack, and instrumenting the rest would only slow down building and fuzzing.
# A finding never points at a line in an unblamed folder, but at the code that called into it.
function(verbstorm_folder folder)
  if(unblamed IN_LIST ARGN)
    set(unblamed_folders ${unblamed_folders} ${folder} PARENT_SCOPE)
  endif()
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
  target_precompile_headers(${target} REUSE_FROM bench_pch${pch_flavour})
endfunction()

# verbstorm_library(NAME [PARTS subfolder...] [LINK lib...]): a static library of their sources, tests aside.
function(verbstorm_library name)
  cmake_parse_arguments(arg "" "" "PARTS;LINK" ${ARGN})
  list(TRANSFORM arg_PARTS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${arg_PARTS})
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
  add_library(${name} STATIC ${sources})
  verbstorm_defaults(${name})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
endfunction()

# verbstorm_compile_apart(FILE...): each is an object of its own, which a program can link alone or replace.
function(verbstorm_compile_apart)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# verbstorm_test_program(NAME [SOURCES file...] [LINK lib...]): a GoogleTest program, by default of
# this folder's *_test.cpp files. It is not registered with ctest.
function(verbstorm_test_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *_test.cpp)
  endif()
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LINK} fmt::fmt GTest::gmock GTest::gtest_main)
  target_precompile_headers(${name} REUSE_FROM test_pch${pch_flavour})
endfunction()

# verbstorm_tests(NAME ...): the same, with each case registered under the label "unit".
function(verbstorm_tests name)
  if(BUILD_TESTING)
    verbstorm_test_program(${name} ${ARGN})
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         PROPERTIES LABELS unit TIMEOUT 300)
  endif()
endfunction()
