verbstorm_library(verbstorm_core LINK PkgConfig::dw Threads::Threads)
verbstorm_compile_apart(symbolise.cpp)  # The preload library has its own.
verbstorm_tests(core_test LINK verbstorm_core Boost::context)
