#pragma once

#include <rtrs/rnbd.hpp>

#include "rtrs/rnbd/wire.hpp"
#include "sim/targets/rtrs/driver.hpp"
#include "sim/targets/rtrs/rnbd/judge.hpp"

namespace verbstorm::scenario::rnbd {

// Sends the server, past RNBD's client and its checks, each message that it promises to refuse. `request` is
// what opened the device. None of them changes the disk.
void send_forgeries(rtrs::rnbd::Client& client, const rtrs::rnbd::wire::Open& request, Judge& judge,
                    const Judge::Session& session, const Probing& probing);

}  // namespace verbstorm::scenario::rnbd
