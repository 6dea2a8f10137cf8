#include "sim/targets/program/verdict/leftovers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/file_frames.hpp"

namespace verbstorm::exec {
namespace {

// By its offset, which costs nothing to tell. Or else by its function, which still holds after a rebuild.
std::string origin_of(const ProcessRecord& slot, const MadeObject& made, bool by_function) {
  const std::vector<Frame> frames = by_function ? symbolise_from_files(made.frames) : made.frames;
  const Frame* place = culprit(frames);
  const std::string where = place == nullptr           ? "a library"
                            : !place->function.empty() ? place->function
                                                       : location(*place);
  return fmt::format("{}: {} in {}", slot.program.data(), name(made.op), where);
}

std::string runs_until_stopped(const ProcessRecord& slot) {
  return slot.name() + " runs until it is stopped";
}

bool is_usual(const Launch& launch, const std::string& entry) {
  return launch.usual_leftovers && std::ranges::count(*launch.usual_leftovers, entry) != 0;
}

bool was_stopped(const ProcessRecord& slot, const Ending& ending) {
  return std::ranges::count(ending.stopped, slot.pid.load()) != 0;
}

std::vector<const MadeObject*> unusual_among(const std::vector<MadeObject>& objects, const Launch& launch,
                                             const ProcessRecord& slot) {
  std::vector<const MadeObject*> left;
  for (const MadeObject& each : objects) {
    if (each.alive() && each.programs_own && !is_usual(launch, origin_of(slot, each, false)))
      left.push_back(&each);
  }
  return left;
}

bool was_passed_over(const MadeObject& left, const std::vector<MadeObject>& objects,
                     const ProcessRecord& slot, Time trouble) {
  const Time last_made = objects.back().made;
  return std::ranges::any_of(objects, [&](const MadeObject& other) {
    if (other.alive() || !other.programs_own || other.destroyed < trouble) return false;
    if (&other < &left) return other.destroyed >= last_made;
    return slot.exit_status == 0 && origin_of(slot, other, false) == origin_of(slot, left, false);
  });
}

// Whether it was made under the same call, of a function other than main, in which something then failed.
bool was_dropped_by_its_maker(const MadeObject& left, const JournalContents& journal) {
  return std::ranges::any_of(journal.facts, [&](const auto& fact) {
    const std::vector<Frame> frames =
        fact.first == failure_fact ? from_fact(fact.second).frames : std::vector<Frame>{};
    const Frame* failed = culprit(frames);
    const auto callers = std::span(frames).subspan(
        failed != nullptr ? static_cast<std::size_t>(failed - frames.data()) + 1 : frames.size());
    if (callers.size() < 2 || culprit({callers.front()}) == nullptr) return false;
    const auto same = [](const Frame& one, const Frame& other) {
      return one.offset == other.offset && one.module == other.module;
    };
    return !std::ranges::search(left.frames, callers.first(2), same).empty();
  });
}

Finding describe_leak(const std::vector<const MadeObject*>& left, const JournalContents& journal) {
  constexpr std::size_t most_listed = 20;
  constexpr std::size_t most_stacks = 3;
  Finding finding{.kind = "leak", .task = left.front()->task};
  for (const MadeObject* each : std::span(left).first(std::min(left.size(), most_listed))) {
    const std::string object = to_string(each->object);
    finding.objects.push_back(each->object);
    finding.details.push_back(fmt::format("{}, from {} in \"{}\" at {:.3f} s, was never destroyed", object,
                                          name(each->op), task_name(journal, each->task),
                                          std::chrono::duration<double>(each->made).count()));
    if (finding.stacks.size() < most_stacks)
      finding.stacks.push_back({object + " was made at", symbolise_from_files(each->frames)});
  }
  finding.message =
      fmt::format("{}{} was left on an error path; the clean run leaves nothing from that place",
                  to_string(left.front()->object),
                  left.size() > 1 ? fmt::format(", with {} more,", left.size() - 1) : "");
  return finding;
}

}  // namespace

std::vector<std::string> describe_leftovers(const ProcessRecord& slot, const JournalContents& journal,
                                            const Ending& ending) {
  std::vector<std::string> entries;
  const auto add = [&](const std::string& entry) {
    const bool is_new = std::ranges::count(entries, entry) == 0;
    if (is_new) entries.push_back(entry);
    return is_new;
  };
  for (const MadeObject& each : inventory_of(journal)) {
    if (each.alive() && each.programs_own && add(origin_of(slot, each, false)))
      add(origin_of(slot, each, true));
  }
  if (was_stopped(slot, ending)) add(runs_until_stopped(slot));
  return entries;
}

bool has_unusual_objects(const Launch& launch, const ProcessRecord& slot, const JournalContents& journal) {
  return is_usual(launch, runs_until_stopped(slot)) &&
         !unusual_among(inventory_of(journal), launch, slot).empty();
}

std::optional<Finding> find_error_path_leak(const Launch& launch, const Board& board,
                                            const ProcessRecord& slot, const JournalContents& journal,
                                            const Ending& ending, bool signalled) {
  const Time trouble =
      std::min(board.first_harm.load() != Time{} ? board.first_harm.load() : never, ending.first_long_pause);
  if (!launch.usual_leftovers || trouble == never || board.silent_harm || slot.fatal_signal != 0 ||
      slot.delaying)
    return {};
  const bool stopped = was_stopped(slot, ending);
  const bool idle_server = stopped && ending.server_was_idle && is_usual(launch, runs_until_stopped(slot));
  const bool exited = slot.exiting && !stopped && !signalled &&
                      std::ranges::count(ending.exited_in_haste, slot.pid.load()) == 0;
  if (!idle_server && !exited) return {};

  const std::vector<MadeObject> objects = inventory_of(journal);
  std::vector<const MadeObject*> left = unusual_among(objects, launch, slot);
  const auto is_abandoned = [&] {
    return !left.empty() && (idle_server || was_passed_over(*left.front(), objects, slot, trouble) ||
                             (slot.main_returned && was_dropped_by_its_maker(*left.front(), journal)));
  };
  if (!is_abandoned()) return {};
  std::erase_if(left, [&](const MadeObject* each) {
    // A unit test whose assertion fails does not get to its own clean-up.
    const std::string origin = origin_of(slot, *each, true);
    return is_usual(launch, origin) || origin.find("TestBody") != std::string::npos;
  });
  if (!is_abandoned()) return {};
  Finding finding = describe_leak(left, journal);
  finding.time = ending.time;
  return finding;
}

}  // namespace verbstorm::exec
