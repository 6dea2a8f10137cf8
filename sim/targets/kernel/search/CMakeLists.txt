verbstorm_library(verbstorm_kernel_target LINK verbstorm_kernel verbstorm_guest verbstorm_input verbstorm_report
                  verbstorm_run)
