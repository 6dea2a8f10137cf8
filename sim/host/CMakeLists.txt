verbstorm_library(verbstorm_host LINK verbstorm_core PkgConfig::nl)
