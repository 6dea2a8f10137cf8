// What the program made, it destroys.

#include <algorithm>
#include <cerrno>

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

std::string history(Records& records, Object& object) {
  const std::string made =
      fmt::format("{} in {} at {}", object.made.op, records.who(object.made.task), seconds(object.made.time));
  if (object.ref.kind == ObjectKind::event)
    return fmt::format("{}, from {}, was never acknowledged", object, made);
  const char* remark = object.refused ? " after its destroy was refused" : "";
  if (object.ref.kind == ObjectKind::id && object.as<CmId>().removed) remark = " after DEVICE_REMOVAL";
  if (object.ref.kind == ObjectKind::id && object.as<CmId>().unanswered)
    remark = ", nor accepted or rejected";
  return fmt::format("{}, from {}, was never destroyed{}", object, made, remark);
}

void report(Records& records, const std::vector<Object*>& objects, const char* kind, Severity severity) {
  if (objects.empty()) return;
  constexpr std::size_t most_listed = 20;
  constexpr std::size_t most_stacks = 3;
  Finding finding{.kind = kind, .message = history(records, *objects.front()), .severity = severity};
  finding.site = reinterpret_cast<std::uintptr_t>(objects.front()->made.site);
  if (objects.size() > 1)
    finding.message = fmt::format("{} objects were left: {}", objects.size(), list(objects));
  for (Object* object : std::span(objects).first(std::min(objects.size(), most_listed))) {
    finding.objects.push_back(object->about ? object->about : object->ref);
    if (objects.size() > 1) finding.details.push_back(history(records, *object));
    if (finding.objects.size() <= most_stacks) Records::add_stacks(finding, *object);
  }
  records.recorder.report(std::move(finding));
  for (Object* object : objects) object->excused = true;  // So that finishing twice says it once.
}

void check_leftovers(Records& records) {
  std::vector<Object*> refused;
  std::vector<Object*> leaked;
  const int process = process_id(records.environment);
  for (Object* object : records.ledger.live()) {
    if (object->owner != Owner::program || object->excused || object->life != Life::alive) continue;
    // While its users are still there, the program may well have heeded the refusal.
    const bool ignored =
        object->refused && (object->children == 0 || records.options.refusals == Severity::error);
    if (object->process == process) (ignored ? refused : leaked).push_back(object);
  }
  for (const Object* object : refused)
    records.revise("destroy-order", object->destroyed.site, Severity::error);
  report(records, refused, "ignored-ebusy", Severity::error);
  report(records, leaked, "leak", records.latent());
}

void destroyed_after_removal(Inspection& inspection) {
  if (!inspection.refused_with(EIO)) return;
  inspection.warn("destroy-after-removal", {&inspection.subject()},
                  "{} on {} failed with EIO as its device is gone; its memory leaks unless "
                  "RDMAV_ALLOW_DISASSOC_DESTROY is set",
                  inspection.call.op, inspection.subject());
}

}  // namespace

void leaks(Table& table) {
  table.on_finish.push_back(check_leftovers);
  table.after(destroying_ops, destroyed_after_removal);
}

}  // namespace verbstorm::checks::rules
