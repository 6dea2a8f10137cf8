file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
add_library(rnbd_objects OBJECT ${sources})
rtrs_defaults(rnbd_objects)
target_link_libraries(rnbd_objects PUBLIC rtrs fmt::fmt)

# rnbd_shared_library(TARGET SOURCE...): librtrs-rnbd.so, from objects or sources.
function(rnbd_shared_library target)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME rtrs-rnbd SOVERSION 0)
  target_link_libraries(${target} PUBLIC rtrs PRIVATE fmt::fmt)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
endfunction()

rnbd_shared_library(rtrs_rnbd $<TARGET_OBJECTS:rnbd_objects>)
set_target_properties(rtrs_rnbd PROPERTIES EXPORT_NAME rnbd VERSION ${PROJECT_VERSION})

if(BUILD_TESTING)
  # Linked into a test, or preloaded into a server.
  add_library(rnbd_sync_gate SHARED testing/sync_gate.cpp)
  set_target_properties(rnbd_sync_gate PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_options(rnbd_sync_gate INTERFACE LINKER:--no-as-needed)
endif()
verbstorm_tests(rnbd_test LINK rnbd_sync_gate rtrs_rnbd)
