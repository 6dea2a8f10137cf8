#include "sim/targets/program/shared/inventory.hpp"

#include <unordered_map>

#include "sim/core/archive.hpp"
#include "sim/targets/program/shared/board.hpp"

namespace verbstorm::exec {

void serialize(auto& archive, MadeObject& made) {
  archive(made.object, made.programs_own, made.address, made.descriptor, made.channel, made.op, made.task,
          made.made, made.frames);
}

std::string to_fact(const MadeObject& object) {
  return encode(object);
}

MadeObject from_fact(const std::string& bytes) {
  MadeObject object;
  std::istringstream stream(bytes);
  cereal::BinaryInputArchive{stream}(object);
  return object;
}

std::vector<MadeObject> inventory_of(const JournalContents& journal) {
  std::vector<MadeObject> objects;
  std::unordered_map<std::uint64_t, std::size_t> latest;  // Each of the fixture's simulations numbers afresh.
  for (const auto& [key, value] : journal.facts) {
    if (key == made_fact) {
      objects.push_back(from_fact(value));
      latest[objects.back().object.key()] = objects.size() - 1;
    } else if (key == gone_fact) {
      const auto gone = from_bytes<GoneFact>(value);
      if (const auto found = latest.find(gone.object.key()); found != latest.end())
        objects[found->second].destroyed = gone.time;
    }
  }
  return objects;
}

}  // namespace verbstorm::exec
