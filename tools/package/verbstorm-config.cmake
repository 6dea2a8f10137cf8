# find_package(verbstorm) gives the targets verbstorm::rtrs, verbstorm::rnbd, verbstorm::testing and
# verbstorm::verbstorm, and the functions verbstorm_add_scenarios(), verbstorm_add_gtests() and verbstorm_guest_test().

include(CMakeFindDependencyMacro)
find_dependency(tl-expected)

if(NOT TARGET verbstorm::rtrs)
  include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
  foreach(verbstorm_library rtrs testing)
    set_property(TARGET verbstorm::${verbstorm_library} APPEND PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_20)
  endforeach()
  unset(verbstorm_library)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/GuestTests.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/ScenarioTests.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/UnitTests.cmake)
