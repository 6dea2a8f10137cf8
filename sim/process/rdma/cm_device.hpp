#pragma once

#include "sim/process/kernel/calls.hpp"

namespace verbstorm::process {

// /dev/infiniband/rdma_cm, on which the real librdmacm runs. Each open is an event channel of the fabric's.
Reply open_cm_device(Call& call, int flags);

}  // namespace verbstorm::process
