verbstorm_library(verbstorm_rtrs_run LINK verbstorm_scenario)
# Inlined, its operator new would take its caller's caller for its own.
verbstorm_compile_apart(heap_watch.cpp)
# The sanitizers' hooks and the allocator's replacements only work if the program exports them.
target_link_options(verbstorm_rtrs_run INTERFACE "LINKER:--dynamic-list=${CMAKE_CURRENT_SOURCE_DIR}/exports.list")

verbstorm_tests(run_test LINK verbstorm_rtrs_run)
if(BUILD_TESTING)
  verbstorm_link_pipeline(run_test)
endif()
