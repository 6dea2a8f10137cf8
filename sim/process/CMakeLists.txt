add_subdirectory(shim)

# The names of system calls, for refusing one by name.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -E -dM -include asm/unistd.h -x c++ /dev/null OUTPUT_VARIABLE macros
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+" calls "${macros}")
list(TRANSFORM calls REPLACE "__NR_(.+) (.+)" "{\\2, \"\\1\"},")
list(JOIN calls "\n" calls)
file(CONFIGURE OUTPUT system_calls.inc CONTENT "${calls}\n")

verbstorm_library(verbstorm_process PARTS kernel rdma LINK verbstorm_fabric verbstorm_sched verbstorm_host PkgConfig::nl)
target_include_directories(verbstorm_process PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
