verbstorm_library(verbstorm_sched LINK verbstorm_core Boost::context)
verbstorm_tests(sched_test LINK verbstorm_sched)
