#pragma once

#include <cstdint>
#include <string>

namespace verbstorm::input {
struct Codec;
}

namespace verbstorm::run {

// The `replay` key of a saved finding: what was found, and what repeats it.
struct Recording {
  std::string build;
  std::string devices;  // "rxe". Empty for the simulator, which alone has a strategy, a hash and choices.
  std::string defect;
  std::string strategy;
  std::uint64_t trace_hash = 0;
  std::string kind;
  std::string message;
  std::string choices;
  bool operator==(const Recording&) const = default;
};

input::Codec recording_codec(Recording& recording);

}  // namespace verbstorm::run
