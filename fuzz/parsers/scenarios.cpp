// A scenario file is bad input, or is saved as a file that means the same.

#include "fuzz/parsers/target.hpp"
#include "sim/core/failure.hpp"
#include "sim/targets/rtrs/yaml.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace verbstorm::scenario;
  Scenario scenario;
  try {
    scenario = parse_scenario({reinterpret_cast<const char*>(data), size}, "input.yaml");
  } catch (const verbstorm::BadInput&) {
    return 0;
  }
  verbstorm::fuzz::require(parse_scenario(to_yaml(scenario), "input.yaml") == scenario);
  return 0;
}
