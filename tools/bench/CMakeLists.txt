# Run by ci/bench, and never installed.
find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  return()
endif()

add_executable(bench-micro micro.cpp)
target_link_libraries(bench-micro PRIVATE verbstorm_rtrs_run benchmark::benchmark)
verbstorm_link_pipeline(bench-micro)

add_executable(bench-connection ${PROJECT_SOURCE_DIR}/docs/example/connection.cpp)
target_compile_definitions(bench-connection PRIVATE MENDED)
target_link_libraries(bench-connection PRIVATE PkgConfig::rdma Threads::Threads)
set_target_properties(bench-connection PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)

add_executable(bench main.cpp device_rows.cpp rows.cpp simulator_rows.cpp table.cpp json.cpp)
target_link_libraries(bench PRIVATE blk_rig verbstorm_cli nlohmann_json::nlohmann_json)
set_source_files_properties(simulator_rows.cpp PROPERTIES COMPILE_DEFINITIONS VERBSTORM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(bench bench-connection bench-micro rtrs-blk verbstorm)

foreach(program bench bench-micro)
  verbstorm_defaults(${program})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
endforeach()

verbstorm_tests(bench_test SOURCES table_test.cpp table.cpp)
