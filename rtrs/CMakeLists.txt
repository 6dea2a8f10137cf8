file(GLOB sources CONFIGURE_DEPENDS *.cpp runtime/*.cpp wire/*.cpp transport/*.cpp client/*.cpp server/*.cpp)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")

# Each of the stack's files is an object of its own, so that a patched variant can reuse the untouched ones.
function(rtrs_defaults target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  if(VERBSTORM_COVERAGE)
    target_compile_options(${target} PRIVATE -O0 --coverage -fprofile-abs-path)
    target_precompile_headers(${target} PRIVATE ${common_headers})
  else()
    target_precompile_headers(${target} REUSE_FROM stack_pch${pch_flavour})
  endif()
endfunction()
if(VERBSTORM_COVERAGE)
  add_link_options(--coverage)
endif()

add_library(rtrs_objects OBJECT ${sources})
rtrs_defaults(rtrs_objects)
target_include_directories(rtrs_objects PUBLIC include)
target_link_libraries(rtrs_objects PUBLIC tl::expected PkgConfig::rdma Threads::Threads)
if(rdma_librdmacm_VERSION VERSION_LESS 1.3.52)
  set_source_files_properties(transport/device_list.cpp PROPERTIES COMPILE_DEFINITIONS RTRS_RDMACM_MISSORTS_DEVICES)
endif()

# rtrs_shared_library(TARGET SOURCE...): librtrs.so, from objects or sources.
function(rtrs_shared_library target)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME rtrs SOVERSION 0)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/rtrs/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PUBLIC tl::expected PRIVATE PkgConfig::rdma Threads::Threads)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
endfunction()

rtrs_shared_library(rtrs $<TARGET_OBJECTS:rtrs_objects>)
set_target_properties(rtrs PROPERTIES VERSION ${PROJECT_VERSION})

add_subdirectory(rnbd)

add_executable(rtrs-example example/echo.cpp)
set_target_properties(rtrs-example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(rtrs-example PRIVATE rtrs)

verbstorm_tests(rtrs_test SOURCES parts_test.cpp server/fence_test.cpp server/machine_test.cpp wire/wire_test.cpp LINK rtrs)
if(BUILD_TESTING)
  file(GLOB device_tests CONFIGURE_DEPENDS device_tests/*_test.cpp)
  verbstorm_test_program(rtrs_device_test SOURCES ${device_tests} LINK rtrs PkgConfig::rdma)
  foreach(backend rxe siw)
    string(TOUPPER ${backend} upper)
    verbstorm_guest_test(NAME rtrs.stack.${backend} LABELS ${backend} rtrs
                         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/device_tests/run ${backend} $<TARGET_FILE:rtrs_device_test>)
    verbstorm_guest_test(NAME rtrs.example.${backend} LABELS ${backend} rtrs
                         COMMAND sh -c "$<TARGET_FILE:rtrs-example> ip:$VERBSTORM_${upper}_ADDR | grep -x 'hello, RTRS'")
  endforeach()
endif()
