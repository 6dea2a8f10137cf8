add_subdirectory(shared)
add_subdirectory(preload)
add_subdirectory(stock)
verbstorm_library(verbstorm_exec LINK verbstorm_exec_shared verbstorm_host yaml-cpp)
