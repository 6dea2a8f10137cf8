verbstorm_library(verbstorm_checks LINK verbstorm_core)
file(GLOB rules CONFIGURE_DEPENDS rules/*.cpp)
list(FILTER rules EXCLUDE REGEX "_test\\.cpp$")
target_sources(verbstorm_checks PRIVATE ${rules})
