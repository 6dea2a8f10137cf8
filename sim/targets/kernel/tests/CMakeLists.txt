verbstorm_tests(kernel_test LINK verbstorm_kernel_target)
set_source_files_properties(files_test.cpp PROPERTIES COMPILE_DEFINITIONS VERBSTORM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# These start guests of their own.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernel_test.sh)
file(STRINGS kernel_test.sh cases REGEX "^case_")
foreach(case IN LISTS cases)
  string(REGEX REPLACE "^case_([a-z0-9_]+).*" "\\1" case "${case}")
  add_test(NAME kernel.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernel_test.sh ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(kernel.${case} PROPERTIES LABELS "guest;kernel" SKIP_RETURN_CODE 77 TIMEOUT 1500)
endforeach()
