# Each program has one bug, which most of them take from a public report, and a mended twin.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  planted_program(${name} ${source} PkgConfig::rdma Threads::Threads)
  add_test(NAME bugs.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bugs_test.sh ${PROJECT_BINARY_DIR} ${name})
  set_tests_properties(bugs.${name} PROPERTIES LABELS "exec;sim" TIMEOUT 600)
endforeach()
