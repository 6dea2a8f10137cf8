verbstorm_library(verbstorm_target LINK verbstorm_faults verbstorm_sched verbstorm_host)
verbstorm_compile_apart(crash.cpp)  # It has the sanitizers' hooks, which only those who ask should get.
