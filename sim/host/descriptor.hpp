#pragma once

#include "rtrs/runtime/descriptor.hpp"

namespace verbstorm::host {

using rtrs::rt::Descriptor;

}  // namespace verbstorm::host
