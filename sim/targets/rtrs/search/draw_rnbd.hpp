#pragma once

#include "sim/run/dice.hpp"
#include "sim/targets/rtrs/scenario.hpp"

// What only a scenario of RNBD has.
namespace verbstorm::scenario {

Io as_block_io(run::Dice& dice, Io io, const ServerSettings& server);
// One that every client may be after, under one of its names.
Open with_shared_device(run::Dice& dice, Open open);
// One that cannot be opened.
Open with_odd_device(run::Dice& dice, Open open);
Disk draw_disk(run::Dice& dice, Duration delay);

}  // namespace verbstorm::scenario
