verbstorm_library(verbstorm_search LINK verbstorm_run verbstorm_report cereal::cereal)
verbstorm_tests(search_test LINK verbstorm_search)
