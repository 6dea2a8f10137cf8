verbstorm_library(verbstorm_report LINK verbstorm_core verbstorm_host nlohmann_json::nlohmann_json)
target_compile_definitions(verbstorm_report PRIVATE VERBSTORM_VERSION="${PROJECT_VERSION}")
verbstorm_tests(report_test LINK verbstorm_report yaml-cpp::yaml-cpp)
