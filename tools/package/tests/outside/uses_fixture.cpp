#include <infiniband/verbs.h>

#include <verbstorm/testing.hpp>

using Outside = verbstorm::FabricTest;

TEST_F(Outside, SeesAnInjectedFault) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  ASSERT_NE(devices, nullptr);
  ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  ASSERT_NE(context, nullptr);
  inject("at=ibv_alloc_pd,fail=ENOMEM");
  EXPECT_EQ(ibv_alloc_pd(context), nullptr);
  ibv_close_device(context);
}
