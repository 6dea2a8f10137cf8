verbstorm_library(verbstorm_host LINK verbstorm_core ${CMAKE_DL_LIBS})
