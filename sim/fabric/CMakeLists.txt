verbstorm_library(verbstorm_fabric PARTS cm network verbs LINK verbstorm_core)
verbstorm_tests(fabric_test LINK verbstorm_fabric verbstorm_sched)
