// A fault's spec is bad input, or prints as a spec that means the same.

#include "fuzz/parsers/target.hpp"
#include "sim/faults/fault.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace verbstorm::faults;
  Fault fault;
  try {
    fault = parse_fault(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const BadFault&) {
    return 0;
  }
  verbstorm::fuzz::require(parse_fault(std::string_view(to_string(fault))) == fault);
  verbstorm::fuzz::require(parse_fault(to_fields(fault)) == fault);
  return 0;
}
