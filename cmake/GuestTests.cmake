# Tests that run in the guest.

# verbstorm_guest_test(NAME name [LABELS label...] [TIMEOUT seconds] [ENVIRONMENT NAME=value...]
#                      COMMAND program-or-target argument...)
#
# A ctest test, labelled "guest" as well, whose command runs in the guest. The tests of one ctest run reuse
# guests, and those that `ctest -j` runs at once each have their own. Each starts in <build>/guest-tests, which is
# the one host folder that it can write to, and has a /tmp of its own.
# Exit status 77 is a skip, as is the lack of a guest unless CI=true.
function(verbstorm_guest_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;TIMEOUT" "LABELS;ENVIRONMENT;COMMAND")
  if(DEFINED BUILD_TESTING AND NOT BUILD_TESTING)
    return()
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 600)
  endif()
  list(GET arg_COMMAND 0 program)
  if(TARGET ${program})
    string(LENGTH "${program}" length)
    string(SUBSTRING "${arg_COMMAND}" ${length} -1 arguments)
    set(arg_COMMAND "$<TARGET_FILE:${program}>${arguments}")
  endif()
  list(APPEND arg_LABELS guest)
  list(REMOVE_DUPLICATES arg_LABELS)
  set(folder ${CMAKE_BINARY_DIR}/guest-tests)
  file(MAKE_DIRECTORY ${folder})
  add_test(NAME ${arg_NAME} COMMAND verbstorm::guest-test ${arg_COMMAND} WORKING_DIRECTORY ${folder})
  set_tests_properties(${arg_NAME} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT ${arg_TIMEOUT}
                       ENVIRONMENT "${arg_ENVIRONMENT}" SKIP_RETURN_CODE 77)
endfunction()
