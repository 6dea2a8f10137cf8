#include "tools/bench/json.hpp"

#include <nlohmann/json.hpp>

#include "sim/core/files.hpp"

namespace verbstorm::bench {

std::map<std::string, double> numbers_in(const std::string& file) {
  const std::string text = read_file(file);
  // fio writes its remarks ahead of the document.
  const nlohmann::json flat = nlohmann::json::parse(text.substr(text.find('{'))).flatten();
  std::map<std::string, double> numbers;
  for (const auto& [pointer, value] : flat.items()) {
    if (value.is_number()) numbers[pointer] = value.get<double>();
  }
  return numbers;
}

std::string to_json(const std::vector<Row>& rows, const std::map<std::string, std::string>& conditions) {
  nlohmann::json document{{"version", 1}, {"conditions", conditions}, {"rows", nlohmann::json::array()}};
  for (const Row& row : rows) {
    nlohmann::json entry{{"id", row.id},
                         {"unit", row.unit},
                         {"figure", median(row.figures)},
                         {"baseline", median(row.baselines)},
                         {"baseline_is", row.baseline},
                         {"ratio", row.ratio()},
                         {"figures", row.figures},
                         {"baselines", row.baselines}};
    if (row.target) {
      entry["target"] = describe(*row.target);
      entry["met"] = row.met();
    }
    document["rows"].push_back(std::move(entry));
  }
  return document.dump(2) + "\n";
}

}  // namespace verbstorm::bench
