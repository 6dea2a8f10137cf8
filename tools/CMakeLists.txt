add_subdirectory(cli)
add_subdirectory(rtrs-blk)
add_subdirectory(verbstorm)
add_subdirectory(bench)
