# A project that knows verbstorm only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(outside CXX)
enable_testing()
find_package(verbstorm 0.1 REQUIRED)
find_package(GTest REQUIRED)

add_executable(uses_rtrs uses_rtrs.cpp)
target_link_libraries(uses_rtrs PRIVATE verbstorm::rnbd)
add_test(NAME uses_rtrs COMMAND uses_rtrs)

add_executable(uses_fixture uses_fixture.cpp)
target_link_libraries(uses_fixture PRIVATE verbstorm::testing GTest::gtest_main ibverbs)
add_test(NAME uses_fixture COMMAND uses_fixture)

verbstorm_add_scenarios(. BACKENDS sim rxe)
verbstorm_add_gtests(uses_fixture RUNS 20)
