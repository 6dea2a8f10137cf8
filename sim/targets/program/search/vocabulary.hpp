#pragma once

#include <array>
#include <bitset>
#include <span>
#include <vector>

#include "sim/core/random.hpp"
#include "sim/run/outcome.hpp"

// Everything that could have happened to a program, worked out from the points that its clean run visited.
namespace verbstorm::exec {

enum class Sort : std::uint8_t { errors, events, timing, network, crashes };
inline constexpr std::array<std::string_view, 5> sort_names{"errors", "events", "timing", "network",
                                                            "crashes"};
using Sorts = std::bitset<sort_names.size()>;

// "errors,timing". Throws BadInput.
Sorts parse_sorts(std::string_view words);

class Vocabulary {
 public:
  using Faults = std::vector<faults::Fault>;

  struct Reach {
    Sorts sorts;
    bool slow = false;  // As real devices are. Then the sweep is thinner, and nothing lasts long.
    bool can_cut_links = true;
  };
  Vocabulary(std::vector<run::Process> processes, const Reach& reach);

  [[nodiscard]] bool has(Sort sort) const { return sorts_[static_cast<std::size_t>(sort)]; }
  // Whether any fault does more than delay.
  [[nodiscard]] bool can_harm() const { return !harmful_.empty(); }
  // Those that are aimed at, with the visits at which a thread can be held.
  [[nodiscard]] std::span<const run::Process> processes() const { return processes_; }

  // One fault each, and then pairs.
  [[nodiscard]] const std::vector<Faults>& sweep() const { return sweep_; }
  // The sweep without its holds in clean-ups, so ordered by `seed` that the first few are as unlike one
  // another as can be.
  [[nodiscard]] std::vector<Faults> tour(std::uint64_t seed) const;
  // A fault that harms, and perhaps others after it. It needs can_harm().
  [[nodiscard]] Faults draw(Random& random) const;

 private:
  struct Entry {
    Sort sort;
    faults::Fault fault;
    bool swept = true;
    Faults before;  // Those that belong to the same failure, and strike first.

    [[nodiscard]] Faults all() const;
  };

  void add(Sort sort, faults::Fault fault, bool swept);
  void add_errors(const run::Process& process);
  void add_events(const run::Process& process);
  void add_double_reports(const run::Process& process);
  void add_holds(const run::Process& process);
  void add_outside_faults(const run::Process& process);
  void add_pairs();
  [[nodiscard]] Faults draw_harm(Random& random) const;
  void vary(faults::Fault& fault, Random& random) const;

  std::vector<run::Process> processes_;
  Sorts sorts_;
  bool slow_;
  bool can_cut_links_;
  std::vector<Entry> entries_;
  std::vector<std::vector<std::size_t>> harmful_;  // Entries, by sort. None is empty.
  std::vector<Faults> sweep_;
};

}  // namespace verbstorm::exec
