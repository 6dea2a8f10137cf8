verbstorm_library(verbstorm_core LINK PkgConfig::dw Threads::Threads)
verbstorm_tests(core_test LINK verbstorm_core Boost::context)
