#include "fuzz/search/scoreboard.hpp"

namespace verbstorm::fuzz {

void Scoreboard::count(std::string_view category, std::string_view what) {
  const std::uint64_t hash = std::hash<std::string_view>()(what) + category.size();
  for (std::size_t probe = 0; probe < entries_.size(); ++probe) {
    Entry& entry = entries_[(hash + probe) % entries_.size()];
    const std::uint64_t before = entry.count.load(std::memory_order_relaxed);
    if (before == 0) {
      entry.hash = hash;
      entry.category = category;
      entry.what = what;
    }
    if (entry.hash == hash) return entry.count.store(before + 1, std::memory_order_release);
  }
}

Tally Scoreboard::tally() const {
  Tally result{.runs = runs, .faults_fired = faults_fired, .trace_digest = trace_digest};
  for (const Entry& entry : entries_) {
    if (const std::uint64_t count = entry.count; count > 0) {
      result.coverage[std::string(entry.category.view())][std::string(entry.what.view())] = count;
    }
  }
  return result;
}

}  // namespace verbstorm::fuzz
