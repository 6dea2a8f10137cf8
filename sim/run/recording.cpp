#include "sim/run/recording.hpp"

#include <fmt/core.h>

#include "sim/input/codec.hpp"

namespace verbstorm::run {
namespace {

input::Keys recording_keys(Recording& recording) {
  using input::text;
  input::Codec hash = input::scalar(
      [&](const std::string& given) { recording.trace_hash = input::parse_unsigned(given); },
      [&] { return fmt::format("{:#018x}", recording.trace_hash); }, {{"type", {"integer", "string"}}});
  return {{"build", text(recording.build), "The build that found it"},
          {"devices", text(recording.devices), "The real devices that it was found on"},
          {"defect", text(recording.defect), "The defect that was loaded"},
          {"strategy", text(recording.strategy), "The search that found it"},
          {"trace_hash", std::move(hash), "What an exact repeat gives"},
          {"kind", text(recording.kind), "The finding's kind"},
          {"message", text(recording.message), "The finding's message"},
          {"choices", text(recording.choices), "The scheduler's recorded choices"}};
}

}  // namespace

input::Codec recording_codec(Recording& recording) {
  return in_block(input::record(recording, {}, recording_keys));
}

}  // namespace verbstorm::run
