# Each <id>.patch becomes a librtrs or a librtrs-rnbd of its own: its files patched and compiled, linked with the
# other objects.

# add_variant(rtrs|rnbd ID FOLDER PATCHED...): that library, if any of its files are patched.
function(add_variant part id folder)
  if(NOT ARGN)
    return()
  endif()
  set(target ${part}-with-${id})
  list(TRANSFORM ARGN REPLACE "^.*/rtrs/(rnbd/)?(.*)$" "/\\2" OUTPUT_VARIABLE replaced)
  list(JOIN replaced "|" replaced)
  cmake_language(CALL ${part}_shared_library ${target} ${ARGN}
                 "$<FILTER:$<TARGET_OBJECTS:${part}_objects>,EXCLUDE,(${replaced})\\.o$>")
  rtrs_defaults(${target})
  # The mistakes are meant, and the compiler sees some of them.
  target_compile_options(${target} PRIVATE -w)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} EXCLUDE_FROM_ALL ON
                        EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(${target} patched-${id})
  add_dependencies(defect-${id} ${target})
endfunction()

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

  set(folder ${PROJECT_BINARY_DIR}/lib/verbstorm/defects/${id})
  add_custom_target(defect-${id})
  add_custom_target(patched-${id} DEPENDS ${copies})
  list(FILTER copies EXCLUDE REGEX "/rtrs/rnbd/")
  add_variant(rtrs ${id} ${folder} ${copies})
  list(FILTER files INCLUDE REGEX "^rtrs/rnbd/")
  list(TRANSFORM files PREPEND ${work}/ OUTPUT_VARIABLE copies)
  add_variant(rnbd ${id} ${folder} ${copies})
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
set(memory_errors cleanup-index-past-end close-frees-path-while-sibling-runs remove-path-frees-before-unlink
    sge-out-of-scope srv-stats-freed-under-io)
set(on_rxe cq-qp-create-destroy-race destroy-busy-ignored established-error-dropped
    inflight-count-policy-switch info-req-missing-con late-addr-resolved-after-teardown
    map-bufs-error-returns-success partial-chain-post qp-destroyed-behind-cm queue-depth-change-on-reconnect
    route-fail-double-destroy usr-len-underflow withdrawn-dev-ref-removal)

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
