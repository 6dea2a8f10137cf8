verbstorm_library(verbstorm_kernel LINK verbstorm_faults verbstorm_host)
verbstorm_compile_apart(fault.cpp points.cpp)  # The parsers need nothing else from here.
add_subdirectory(search)
add_subdirectory(runner)

# The module is built where it is used, for the guest's kernel.
file(GLOB_RECURSE shared CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} share/* module/*)
foreach(file IN LISTS shared)
  string(REGEX REPLACE "^share/" "" place ${file})
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/verbstorm/kernel/${place} COPYONLY)
endforeach()

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
