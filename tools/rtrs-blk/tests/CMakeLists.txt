verbstorm_tests(blk_usage_test SOURCES usage_test.cpp LINK blk_rig)
add_dependencies(blk_usage_test rtrs-blk)

verbstorm_test_program(blk_guest_test SOURCES fixture.cpp kernel_test.cpp limits_test.cpp server_test.cpp tool_test.cpp
                       LINK blk_rig rtrs_rnbd)
add_dependencies(blk_guest_test rtrs-blk rnbd_sync_gate)
set(suites OwnPair Durability BadRequests)
# A sanitizer would add little to these but minutes.
if(NOT VERBSTORM_SANITIZER)
  list(APPEND suites KernelClient KernelServer Limits Tool)
endif()
foreach(suite IN LISTS suites)
  verbstorm_guest_test(NAME rtrs-blk.${suite} LABELS rxe rnbd COMMAND blk_guest_test --gtest_filter=*${suite}.*)
endforeach()

if(NOT VERBSTORM_SANITIZER)
  verbstorm_tests(blk_simulated_test SOURCES simulated_test.cpp
                  LINK rnbd_sync_gate verbstorm-testing rtrs_rnbd PkgConfig::rdma)
endif()

# It replaces the allocator, as the sanitizers do.
if(NOT VERBSTORM_SANITIZER)
  verbstorm_test_program(blk_thrift_test SOURCES fixture.cpp thrift_test.cpp LINK blk_rig rtrs_rnbd)
  verbstorm_guest_test(NAME rtrs-blk.Thrift LABELS rxe rnbd COMMAND blk_thrift_test)
endif()
