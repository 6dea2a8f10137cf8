verbstorm_library(verbstorm_kernel_rnbd LINK verbstorm_guest tl::expected)
