verbstorm_library(verbstorm_interpose LINK verbstorm_faults)

# Makes a program supply rdma-core's symbols, to itself and to every library that it loads.
function(verbstorm_link_pipeline target)
  target_link_libraries(${target} PRIVATE verbstorm_interpose)
  target_link_options(${target} PRIVATE LINKER:--undefined=ibv_open_device
                      "LINKER:--dynamic-list=${PROJECT_SOURCE_DIR}/sim/interpose/exports.list")
endfunction()
