verbstorm_library(verbstorm_core LINK PkgConfig::dw Threads::Threads)
target_link_libraries(verbstorm_core PRIVATE cereal::cereal)
verbstorm_compile_apart(symbolise.cpp)  # The preload library has its own.
verbstorm_compile_apart(file_journal.cpp)
verbstorm_tests(core_test LINK verbstorm_core Boost::context)
