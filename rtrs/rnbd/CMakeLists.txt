file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
add_library(rtrs_rnbd SHARED ${sources})
verbstorm_defaults(rtrs_rnbd)
set_target_properties(rtrs_rnbd PROPERTIES OUTPUT_NAME rtrs-rnbd EXPORT_NAME rnbd VERSION ${PROJECT_VERSION}
                      SOVERSION 0)
target_link_libraries(rtrs_rnbd PUBLIC rtrs)
target_link_options(rtrs_rnbd PRIVATE LINKER:-Bsymbolic-functions)

if(BUILD_TESTING)
  # Linked into a test, or preloaded into a server.
  add_library(rnbd_sync_gate SHARED testing/sync_gate.cpp)
  set_target_properties(rnbd_sync_gate PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_options(rnbd_sync_gate INTERFACE LINKER:--no-as-needed)
endif()
verbstorm_tests(rnbd_test LINK rnbd_sync_gate rtrs_rnbd)
