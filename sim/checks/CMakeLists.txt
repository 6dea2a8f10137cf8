verbstorm_library(verbstorm_checks LINK verbstorm_core)
file(GLOB rules CONFIGURE_DEPENDS rules/*.cpp)
list(FILTER rules EXCLUDE REGEX "_test\\.cpp$")
target_sources(verbstorm_checks PRIVATE ${rules})

# The rules are tested as programs meet them: through the pipeline, on the simulated fabric.
if(BUILD_TESTING)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cpp rules/*_test.cpp)
  verbstorm_tests(checks_test SOURCES ${tests} LINK verbstorm_fabric)
  cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL verbstorm_link_pipeline checks_test)
endif()
