verbstorm_library(verbstorm_scenario LINK verbstorm_interpose verbstorm_fabric verbstorm_sched verbstorm_host verbstorm_report rtrs yaml-cpp)
file(GLOB parts CONFIGURE_DEPENDS format/*.cpp peer/*.cpp player/*.cpp referee/*.cpp)
list(FILTER parts EXCLUDE REGEX "_test\\.cpp$")
target_sources(verbstorm_scenario PRIVATE ${parts})
