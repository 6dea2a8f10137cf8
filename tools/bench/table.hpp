#pragma once

#include <optional>
#include <string>
#include <vector>

namespace verbstorm::bench {

struct Target {
  enum class Of { ratio, figure };  // The ratio is the figure over its baseline.
  enum class Bound { at_least, at_most };
  Of of = Of::ratio;
  Bound bound = Bound::at_least;
  double value = 0;
};

struct Row {
  std::string id;  // "group/name". The rows of a group are measured together.
  std::string unit;
  std::string baseline;  // What it is set against.
  std::optional<Target> target;
  // One of each for every repeat.
  std::vector<double> figures;
  std::vector<double> baselines;

  [[nodiscard]] std::string group() const { return id.substr(0, id.find('/')); }
  [[nodiscard]] double ratio() const;
  [[nodiscard]] bool met() const;
};

double median(std::vector<double> values);
std::string describe(const Target& target);
std::string heading();
std::string line(const Row& row);

}  // namespace verbstorm::bench
