# Each <id>.patch becomes a librtrs of its own: its files patched and compiled, linked with the other objects.

function(add_defect id patch)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${patch})
  file(STRINGS ${patch} summary LIMIT_COUNT 1)
  file(STRINGS ${patch} files REGEX "^\\+\\+\\+ b/")
  list(TRANSFORM files REPLACE "^\\+\\+\\+ b/" "")
  foreach(file IN LISTS files)
    if(NOT file MATCHES "^rtrs/.*\\.cpp$")
      message(FATAL_ERROR "${id}.patch touches ${file}, but only .cpp files under rtrs/ can be patched")
    endif()
  endforeach()

  set(work ${CMAKE_CURRENT_BINARY_DIR}/${id})
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE originals)
  list(TRANSFORM files PREPEND ${work}/ OUTPUT_VARIABLE copies)
  add_custom_command(OUTPUT ${copies} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/apply ${patch} ${work}
                     DEPENDS ${patch} ${originals} apply COMMENT "Applying ${id}.patch")

  list(TRANSFORM files REPLACE "^rtrs/(.*)$" "/\\1" OUTPUT_VARIABLE replaced)
  list(JOIN replaced "|" replaced)
  rtrs_shared_library(defect-${id} ${copies} "$<FILTER:$<TARGET_OBJECTS:rtrs_objects>,EXCLUDE,(${replaced})\\.o$>")
  rtrs_defaults(defect-${id})
  # The mistakes are meant, and the compiler sees some of them.
  target_compile_options(defect-${id} PRIVATE -w)
  set(folder ${PROJECT_BINARY_DIR}/lib/verbstorm/defects/${id})
  set_target_properties(defect-${id} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} EXCLUDE_FROM_ALL ON
                        EXPORT_COMPILE_COMMANDS OFF)
  file(GENERATE OUTPUT ${folder}/summary CONTENT "${summary}\n")
  add_dependencies(defects defect-${id})
endfunction()

if(VERBSTORM_SANITIZER STREQUAL "tsan")
  add_custom_target(defects)
else()
  add_custom_target(defects ALL)
endif()

file(GLOB patches CONFIGURE_DEPENDS *.patch)
foreach(patch IN LISTS patches)
  cmake_path(GET patch STEM id)
  add_defect(${id} ${patch})
endforeach()

# Only AddressSanitizer is sure to notice these.
set(memory_errors cleanup-index-past-end close-frees-path-while-sibling-runs sge-out-of-scope)
set(on_rxe cq-qp-create-destroy-race destroy-busy-ignored established-error-dropped
    inflight-count-policy-switch info-req-missing-con late-addr-resolved-after-teardown
    map-bufs-error-returns-success partial-chain-post qp-destroyed-behind-cm queue-depth-change-on-reconnect
    route-fail-double-destroy srv-stats-freed-under-io usr-len-underflow withdrawn-dev-ref-removal)

if(NOT BUILD_TESTING OR VERBSTORM_SANITIZER STREQUAL "tsan")
  return()
endif()
set(judge ${CMAKE_CURRENT_SOURCE_DIR}/judge $<TARGET_FILE:verbstorm>)
foreach(patch IN LISTS patches)
  cmake_path(GET patch STEM id)
  if(VERBSTORM_SANITIZER OR NOT id IN_LIST memory_errors)
    add_test(NAME defect/sim/${id} COMMAND ${judge} sim ${id})
    set_tests_properties(defect/sim/${id} PROPERTIES LABELS "sim;defect" TIMEOUT 120)
  endif()
  if(NOT VERBSTORM_SANITIZER AND id IN_LIST on_rxe)
    verbstorm_guest_test(NAME defect/rxe/${id} LABELS rxe defect COMMAND ${judge} rxe ${id})
  endif()
endforeach()
