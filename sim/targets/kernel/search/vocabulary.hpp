#pragma once

#include <vector>

#include "sim/core/random.hpp"
#include "sim/targets/kernel/journal.hpp"

namespace verbstorm::kernel {

using Faults = std::vector<Fault>;

// What could have gone wrong in a clean run, from the points that it passed.
class Vocabulary {
 public:
  explicit Vocabulary(const std::vector<Visit>& visits);

  // Each fault alone, and each failure of a connection's set-up with a hold in the clean-up that follows.
  [[nodiscard]] std::vector<Faults> sweep() const;
  // The single faults in an order that soon has had one of each sort, and comes to the sorts with many last.
  [[nodiscard]] std::vector<Faults> tour(std::uint64_t seed) const;
  // One to three faults.
  [[nodiscard]] Faults draw(Random& random) const;

 private:
  struct Entry {
    Fault fault;
    std::string sort;  // Alike but for the place.
    bool starts_clean_up = false;
  };

  void add(const Visit& visit, const std::string& action, bool starts_clean_up = false);
  void add_errors(const Visit& visit);
  void add_races(const Visit& visit);
  [[nodiscard]] Fault draw_hold(Random& random, bool since_fault) const;

  std::vector<Entry> entries_;
  std::vector<Visit> holdable_;
  std::vector<std::string> clean_up_calls_;
};

}  // namespace verbstorm::kernel
