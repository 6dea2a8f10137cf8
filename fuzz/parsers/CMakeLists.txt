# libFuzzer comes with clang alone, so these programs are built by commands of their own. Only the parser under
# test is instrumented; whatever else it needs comes from the ordinary libraries, which therefore must have no
# sanitizer of their own.
find_program(CLANG clang++-19)
if(NOT BUILD_TESTING OR VERBSTORM_SANITIZER)
  return()
elseif(NOT CLANG)
  message(STATUS "No clang++-19: the libFuzzer targets are left out")
  return()
endif()

set(clang ${CMAKE_CXX_COMPILER_LAUNCHER} ${CLANG} -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
    -fno-sanitize=vptr,function)

# fuzz_target(NAME RUNS n SOURCES glob... [LINK target...] [SEEDS folder...]): tests/fuzz_NAME, from NAME.cpp.
function(fuzz_target name)
  cmake_parse_arguments(arg "" "RUNS" "SOURCES;LINK;SEEDS" ${ARGN})
  list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sources CONFIGURE_DEPENDS ${name}.cpp ${arg_SOURCES})
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR} ${source})
    string(MAKE_C_IDENTIFIER ${name}/${relative} stem)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
                       COMMAND ${clang} -std=c++20 -gline-tables-only -D_GLIBCXX_ASSERTIONS -I${PROJECT_SOURCE_DIR}
                               -I${PROJECT_SOURCE_DIR}/rtrs/include -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  foreach(library IN LISTS arg_LINK)
    list(APPEND libraries $<TARGET_FILE:${library}>)
  endforeach()
  set(program ${PROJECT_BINARY_DIR}/tests/fuzz_${name})
  add_custom_command(OUTPUT ${program} DEPENDS ${objects} ${arg_LINK} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/tests
                     COMMAND ${clang} ${objects} ${libraries} -Wl,-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -o ${program})
  add_custom_target(fuzz_${name} ALL DEPENDS ${program})

  # The first folder is the one that libFuzzer writes to.
  set(found ${CMAKE_CURRENT_BINARY_DIR}/found/${name})
  add_test(NAME libfuzzer.${name}
           COMMAND sh -c "rm -rf \"$1\" && mkdir -p \"$1\" && exec \"$0\" \"$@\"" ${program} ${found}
                   ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name} ${arg_SEEDS} -seed=1 -runs=${arg_RUNS} -max_len=2048
                   -print_funcs=0)
  set_tests_properties(libfuzzer.${name} PROPERTIES LABELS libfuzzer TIMEOUT 300)
  set_property(GLOBAL APPEND PROPERTY fuzz_entry_points ${name}.cpp)
endfunction()

fuzz_target(rtrs_messages RUNS 50000 SOURCES rtrs/wire/*.cpp)
fuzz_target(rnbd_messages RUNS 50000 SOURCES rtrs/rnbd/wire.cpp)
fuzz_target(addresses RUNS 30000 SOURCES rtrs/address.cpp LINK rtrs)
fuzz_target(faults RUNS 3000 SOURCES sim/faults/parse.cpp
            LINK verbstorm_faults verbstorm_core fmt::fmt)
# The tables of keys are templates that are slow to instrument, and hold little logic.
fuzz_target(scenarios RUNS 1000 SOURCES sim/input/document_*.cpp
            LINK verbstorm_scenario verbstorm_kernel verbstorm_run verbstorm_input verbstorm_faults verbstorm_core rtrs yaml-cpp::yaml-cpp ICU::uc fmt::fmt
            SEEDS ${PROJECT_SOURCE_DIR}/scenarios/connect ${PROJECT_SOURCE_DIR}/scenarios/removal)

# Never built: it gives the entry points compile commands, for editors and for clang-tidy.
get_property(entry_points GLOBAL PROPERTY fuzz_entry_points)
add_library(fuzz_entry_points OBJECT EXCLUDE_FROM_ALL ${entry_points})
target_link_libraries(fuzz_entry_points PRIVATE verbstorm_scenario)
verbstorm_defaults(fuzz_entry_points)
