verbstorm_library(verbstorm_net LINK verbstorm_host PkgConfig::nl)
if(NOT BUILD_TESTING)
  return()
endif()

verbstorm_test_program(network_test SOURCES network_test.cpp LINK verbstorm_net PkgConfig::rdma)
foreach(backend rxe siw)
  foreach(family ipv4 ipv6)
    verbstorm_guest_test(NAME host.network.${backend}.${family} LABELS ${backend}
                         COMMAND network_test --gtest_filter=*/${backend}_${family})
  endforeach()
endforeach()
verbstorm_guest_test(NAME host.network.recovery COMMAND network_test --gtest_filter=-Real/*)
