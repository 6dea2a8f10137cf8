#pragma once

#include <string_view>

#include "rtrs/runtime/runtime.hpp"
#include "sim/core/network.hpp"
#include "sim/core/recorder.hpp"
#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::interpose {
class Pipeline;
}

// Plays a scenario against our RTRS or the kernel's, and has the referee judge it. It knows no backend and no
// defect, and closes all that it opened however the steps end.
namespace verbstorm::scenario {

class Referee;

// What a scenario is played on.
struct Stage {
  Environment& environment;
  Recorder& recorder;
  interpose::Pipeline& pipeline;
  Network& network;
  Referee* referee = nullptr;  // Set while play() runs, for observe().
};

// Runs on the run's main task, with the runtime installed. Arms the faults, starts the server, takes the
// steps and closes everything. Findings go to the recorder. What the network throws passes through, after
// everything has been closed.
void play(const Scenario& scenario, Stage& stage);

// Takes each of the stack's notes, on the thread that made it and without the environment's lock. It neither
// waits nor adds a trace line.
void observe(Stage& stage, const rtrs::rt::Note& note, Label label);

// Whether the stack is to be refused one more of these. A path cannot do without a `vital` one.
bool runs_out(Stage& stage, RunOut::Resource resource, bool vital);

// More than a correct stack can take to play it, injected delay aside.
Duration duration_bound(const Scenario& scenario);

}  // namespace verbstorm::scenario
