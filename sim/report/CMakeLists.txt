verbstorm_library(verbstorm_report LINK verbstorm_core nlohmann_json::nlohmann_json)
verbstorm_tests(report_test LINK verbstorm_report yaml-cpp::yaml-cpp)
