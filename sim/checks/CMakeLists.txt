verbstorm_library(verbstorm_checks PARTS rules LINK verbstorm_core)
# The rules are tested as programs meet them: through the pipeline, on the simulated fabric.
if(BUILD_TESTING)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cpp rules/*_test.cpp)
  verbstorm_tests(checks_test SOURCES ${tests} LINK verbstorm_fabric)
  cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL verbstorm_link_pipeline checks_test)
endif()
