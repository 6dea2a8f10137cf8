#include "sim/core/recorder.hpp"

namespace verbstorm {

void Recorder::append(TraceLine line) {
  line.time = environment_.now();
  line.task = environment_.task();
  line.task_name = environment_.task_name(line.task);
  if (line.label == Label{}) line.label = environment_.label();
  ++lines_;
  journal_.add(line);
}

void Recorder::report(Finding finding) {
  finding.time = environment_.now();
  finding.task = environment_.task();
  finding.task_name = environment_.task_name(finding.task);
  finding.trace_position = lines_;
  journal_.add(finding);
}

}  // namespace verbstorm
