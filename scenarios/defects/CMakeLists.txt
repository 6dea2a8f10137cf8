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
  verbstorm_defaults(defect-${id})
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
