// A team's own tests, with no fixture of the bench's.
#include <gtest/gtest.h>
#include <infiniband/verbs.h>

namespace {

// False if it could not be done.
bool use_device(bool careful) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  if (devices == nullptr) return false;
  ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  if (context == nullptr) return false;
  ibv_pd* pd = ibv_alloc_pd(context);
  if (pd != nullptr || !careful) ibv_dealloc_pd(pd);
  ibv_close_device(context);
  return pd != nullptr;
}

TEST(Device, Careful) {
  EXPECT_TRUE(use_device(true));
}

TEST(Device, Careless) {
  EXPECT_TRUE(use_device(false));
}

TEST(Sums, NeedNoDevice) {
  EXPECT_EQ(1 + 1, 2);
}

}  // namespace
