add_library(rtrs INTERFACE)
