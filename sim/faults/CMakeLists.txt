verbstorm_library(verbstorm_faults LINK verbstorm_core)
verbstorm_compile_apart(parse.cpp)  # libFuzzer has its own build of it.
verbstorm_tests(faults_test LINK verbstorm_faults)
