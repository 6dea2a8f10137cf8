verbstorm_library(verbstorm_cli LINK CLI11::CLI11)
