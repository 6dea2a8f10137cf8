verbstorm_library(verbstorm_sched LINK verbstorm_core Boost::context)
