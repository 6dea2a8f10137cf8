# The fixture is inline in its header, so the library is tied to no build of GoogleTest.
add_library(verbstorm-testing SHARED simulation.cpp addrinfo.cpp)
verbstorm_defaults(verbstorm-testing)
set_target_properties(verbstorm-testing PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(verbstorm-testing PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(verbstorm-testing PRIVATE verbstorm_interpose verbstorm_fabric verbstorm_report)
target_link_options(verbstorm-testing PRIVATE LINKER:--undefined=ibv_open_device
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

verbstorm_tests(fixture_test LINK verbstorm-testing PkgConfig::rdma)
