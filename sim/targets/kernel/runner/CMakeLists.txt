add_executable(kernel-runner main.cpp outside.cpp run.cpp supervisor.cpp)
verbstorm_defaults(kernel-runner)
target_link_libraries(kernel-runner PRIVATE verbstorm_kernel verbstorm_net)
# One level down, like bin, so that it finds lib.
set_target_properties(kernel-runner PROPERTIES OUTPUT_NAME verbstorm-kernel-runner
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
add_dependencies(verbstorm_kernel_target kernel-runner)
