verbstorm_library(verbstorm_run LINK verbstorm_input verbstorm_sched verbstorm_host rapidcheck)
verbstorm_compile_apart(crash.cpp)  # It has the sanitizers' hooks, which only those who ask should get.
verbstorm_compile_apart(recording.cpp)  # The parsers need nothing else from here.
