// remove-device NAME: deletes an RDMA device from a process that has never opened one.

#include <cstdio>

#include "sim/core/failure.hpp"
#include "sim/net/devices.hpp"

int main(int argc, char** argv) {
  using namespace verbstorm;
  try {
    if (argc != 2) throw BadInput("usage: remove-device NAME");
    host::delete_device(argv[1]);
    return 0;
  } catch (const Failure& failure) {
    std::fputs(failure.what(), stderr);
    return static_cast<int>(failure.status());
  }
}
