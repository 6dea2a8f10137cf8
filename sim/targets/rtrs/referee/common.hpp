#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "sim/targets/rtrs/scenario.hpp"

// The checks on RTRS as a whole. Each is told what happened and when, and reports what must not have.
namespace verbstorm::scenario {

struct Clocks {
  Time real{};
  Time net{};        // Without injected delay, and without time blocked in the provider. Bounds are on this.
  Time undelayed{};  // Without injected delay only. Patience is on this, since it has to run out.
  [[nodiscard]] Duration held() const { return real - net; }
};

using Report = std::function<void(std::string_view kind, std::string message)>;

std::string rounded(Duration duration);  // "1.250 s"

// The states of a path, as the stack's notes name them.
enum class State : std::uint8_t {
  none,
  connecting,
  connecting_err,
  connected,
  reconnecting,
  closing,
  closed,
  dead,
  unknown
};

struct Transition {
  Label label;
  State from = State::none;
  State to = State::none;
};

constexpr bool on_a_path(Label label) {
  return label.side != Side::none && label.path >= 0 && label.path < max_paths;
}

// One T for each end of each path.
template <typename T>
class PerEnd {
 public:
  T& operator[](Label label) { return ends_[label.side == Side::server][label.path]; }

 private:
  T ends_[2][max_paths]{};
};

}  // namespace verbstorm::scenario
