#pragma once

#include <nlohmann/json.hpp>
#include <string>

// What the two JSON formats share: the results and the Perfetto trace.
namespace verbstorm::report {

using Json = nlohmann::ordered_json;

// JSON must be UTF-8, and a file name or a program's output need not be.
inline std::string dump(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

inline void set_if_any(Json& object, const char* key, const std::string& value) {
  if (!value.empty()) object[key] = value;
}

}  // namespace verbstorm::report
