verbstorm_library(verbstorm_kernel_rnbd LINK verbstorm_host tl::expected)
