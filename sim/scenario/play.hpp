#pragma once

#include <string_view>

#include "rtrs/runtime/runtime.hpp"
#include "sim/core/network.hpp"
#include "sim/core/recorder.hpp"
#include "sim/scenario/scenario.hpp"

namespace verbstorm::interpose {
class Pipeline;
}

namespace verbstorm::scenario {

class Referee;

// What a scenario is played on.
struct Stage {
  Environment& environment;
  Recorder& recorder;
  interpose::Pipeline& pipeline;
  Network& network;
  std::string_view backend;    // "sim", "rxe", "siw"
  Referee* referee = nullptr;  // Set while play() runs, for observe().
};

// Runs on the run's main task, with the runtime installed. Arms the faults, starts the server, takes the
// steps and closes everything. Findings go to the recorder. What the network throws passes through, after
// everything has been closed.
void play(const Scenario& scenario, Stage& stage);

// Takes each of the stack's notes, on the thread that made it and without the environment's lock. It neither
// waits nor adds a trace line.
void observe(Stage& stage, const rtrs::rt::Note& note, Label label);

// More than a correct stack can take to play it, injected delay aside.
Duration duration_bound(const Scenario& scenario);

}  // namespace verbstorm::scenario
