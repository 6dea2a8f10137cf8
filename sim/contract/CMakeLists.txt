if(NOT BUILD_TESTING)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
verbstorm_test_program(contract_test SOURCES ${sources} LINK verbstorm_fabric verbstorm_net PkgConfig::rdma)
verbstorm_link_pipeline(contract_test)

foreach(profile strict rxe siw)
  add_test(NAME contract.sim-${profile} COMMAND contract_test sim-${profile} --gtest_filter=-Patience.*)
  set_tests_properties(contract.sim-${profile} PROPERTIES LABELS "contract;sim" TIMEOUT 300)
endforeach()
foreach(device rxe siw)
  verbstorm_guest_test(NAME contract.${device} LABELS contract ${device} COMMAND contract_test ${device} --gtest_filter=-Patience.*)
endforeach()
# Both only wait, so they do it side by side.
verbstorm_guest_test(NAME contract.patience LABELS contract rxe
                     COMMAND sh -c "$0 sim-rxe $1 & $0 rxe $1 && wait $!" $<TARGET_FILE:contract_test> --gtest_filter=Patience.*)
