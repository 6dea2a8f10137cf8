#include "tools/bench/table.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace verbstorm::bench {
namespace {

constexpr std::string_view columns = "{:<26} {:>9} {:>9} {:<11} {:>7}  {:<15} {:<7} {}\n";

std::string number(double value) {
  return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.2f}", value);
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

double Row::ratio() const {
  return median(figures) / median(baselines);
}

bool Row::met() const {
  const double value = target->of == Target::Of::ratio ? ratio() : median(figures);
  return target->bound == Target::Bound::at_least ? value >= target->value : value <= target->value;
}

std::string describe(const Target& target) {
  return fmt::format("{} {} {}", target.of == Target::Of::ratio ? "ratio" : "figure",
                     target.bound == Target::Bound::at_least ? ">=" : "<=", target.value);
}

std::string heading() {
  return fmt::format(columns, "row", "figure", "baseline", "unit", "ratio", "target", "", "the baseline is");
}

std::string line(const Row& row) {
  const char* verdict = "";
  if (row.target) verdict = row.met() ? "met" : "MISSED";
  return fmt::format(columns, row.id, number(median(row.figures)), number(median(row.baselines)), row.unit,
                     number(row.ratio()), row.target ? describe(*row.target) : "", verdict, row.baseline);
}

}  // namespace verbstorm::bench
