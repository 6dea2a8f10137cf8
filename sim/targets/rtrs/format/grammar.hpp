#pragma once

#include "sim/input/codec.hpp"
#include "sim/targets/rtrs/scenario.hpp"

// The keys of a scenario file.
namespace verbstorm::scenario::format {

using namespace input;

inline constexpr int format_version = 1;
inline constexpr std::size_t max_steps = 10'000;  // As written: what `repeat` holds counts once.
inline constexpr std::size_t max_repeated_steps = 100'000'000;  // As taken by one `repeat`.
inline constexpr std::size_t max_branches = 16;
inline constexpr std::size_t max_faults = 256;

// What has been read so far, against which the rest is checked.
struct Context {
  const Scenario& scenario;
  std::size_t steps = 0;
  std::uint32_t largest_chunk = 0;  // Of the servers that steps have started.
};

Keys server_keys(ServerSettings& server);
Codec server_codec(ServerSettings& settings, const ServerSettings& base);
Codec client_codec(ClientSettings& settings, const Context& context);
Codec policy_codec(Policy& policy);
Codec side_codec(Side& side);
std::string no_such_path(int path);
Codec path_codec(int& path, const Context& context);
Key client_key(int& client, const Context& context);
Key server_key(int& server, const Context& context);
void require_service(Service service, std::string_view what, const Context& context);
Codec io_codec(Io& action, const Context& context);
Codec fault_codec(faults::Fault& fault, const Context& context);
Schema fault_schema();
Codec mutation_codec(Mutation& mutation, Side role);
Codec step_codec(Step& step, Context& context);
Schema step_schema();
Codec steps_codec(Steps& steps, Context& context);

}  // namespace verbstorm::scenario::format
