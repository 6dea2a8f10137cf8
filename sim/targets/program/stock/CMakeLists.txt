# Debian's own RDMA programs under `verbstorm exec`. They are not instrumented, so sanitizer builds add nothing.
if(VERBSTORM_SANITIZER)
  return()
endif()

set(programs_on_rxe rping ucmatose udaddy rdma_server rstream ibv_rc_pingpong ibv_ud_pingpong
    ib_write_bw ib_send_lat ib_write_bw-R ib_send_lat-R fi_pingpong ucx_perftest)
# iWARP connects only through the connection manager, and siw has no datagrams.
set(programs_on_siw rping rdma_server ib_write_bw-R)

foreach(backend rxe siw)
  foreach(program IN LISTS programs_on_${backend})
    verbstorm_guest_test(NAME stock.${program}.${backend} LABELS exec ${backend}
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stock_test.sh $<TARGET_FILE:verbstorm> ${program} ${backend})
    add_test(NAME stock.sim.${program}.${backend}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/simulated_test.sh $<TARGET_FILE:verbstorm> ${program} ${backend})
    set_tests_properties(stock.sim.${program}.${backend} PROPERTIES LABELS "exec;sim" TIMEOUT 900)
  endforeach()
endforeach()
