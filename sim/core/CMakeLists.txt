verbstorm_library(verbstorm_core LINK PkgConfig::dw Threads::Threads)
