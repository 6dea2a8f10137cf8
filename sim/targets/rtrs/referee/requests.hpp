#pragma once

#include <map>

#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

// What the client asked for. It is also the user header on the wire.
struct Order {
  std::uint64_t id = 0;
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t write = 0;
  bool operator==(const Order&) const = default;
};

// Each accepted request completes once, with an outcome that the server gave. The server runs only what was
// sent, and not once the client has its answer.
class RequestCheck {
 public:
  // `stragglers` says that the server cannot tell the late first copy of a request that has failed over from
  // a new one.
  explicit RequestCheck(const Report& report, bool stragglers = false)
      : report_(report), stragglers_(stragglers) {}

  // Gives the order its id. `trusted` is false if the server may be a script, or one that is not watched.
  void submitting(Order& order, bool trusted, int client = 0);
  void accepted(std::uint64_t id);
  void not_sent(std::uint64_t id, int error);
  // False if it was not in flight.
  bool completed(std::uint64_t id, int error);
  // Comes before its outcome: a copy of it may run at any time from now on.
  [[nodiscard]] bool may_straggle(std::uint64_t id) const;
  // Comes before its outcome: it met ECONNABORTED, though a path could have carried it all along.
  void needlessly_aborted(std::uint64_t id);
  // Whether the application should serve it. `size` and `write` are as the stack presents them.
  bool running(const Order& header, std::size_t size, bool write);
  void answered(std::uint64_t id, int error);

  // One of its paths was being taken down, so whatever the client has in flight may be sent again.
  void path_failed(int client = 0) { ++failures_[client]; }
  [[nodiscard]] std::uint64_t path_failures(int client) const { return failures_[client]; }
  void distrust(int client);
  void closed(int client = 0);

 private:
  enum class Fate : std::uint8_t { in_flight, not_sent, unknown };
  struct Entry {
    Order order;
    Fate fate = Fate::in_flight;
    bool accepted = false;
    bool trusted = true;
    bool succeeded = false;  // On the server.
    int error = 0;           // The last that the server gave, or why it was not sent.
    std::uint32_t runs = 0;
    std::uint64_t failures_before = 0;
    int client = 0;
  };
  [[nodiscard]] std::uint64_t failures_during(const Entry& entry) const {
    return failures_[entry.client] - entry.failures_before;
  }
  void check_outcome(const Entry& entry, int error);

  const Report& report_;
  const bool stragglers_;
  std::map<std::uint64_t, Entry> entries_;  // A request that the server has answered is forgotten.
  std::uint64_t last_id_ = 0;
  std::uint64_t failures_[max_paths]{};
};

}  // namespace verbstorm::scenario
