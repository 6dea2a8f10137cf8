// What the program made, it destroys.

#include <algorithm>
#include <cerrno>

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

std::string history(Books& books, Object& object) {
  const std::string made =
      fmt::format("{} in {} at {}", object.made.op, books.who(object.made.task), seconds(object.made.time));
  if (object.ref.kind == ObjectKind::event)
    return fmt::format("{}, from {}, was never acknowledged", object, made);
  const char* remark = object.refused ? " after its destroy was refused" : "";
  if (object.ref.kind == ObjectKind::id && object.as<CmId>().removed) remark = " after DEVICE_REMOVAL";
  if (object.ref.kind == ObjectKind::id && object.as<CmId>().unanswered)
    remark = ", nor accepted or rejected";
  return fmt::format("{}, from {}, was never destroyed{}", object, made, remark);
}

void report(Books& books, const std::vector<Object*>& objects, const char* kind, Severity severity) {
  if (objects.empty()) return;
  constexpr std::size_t most_listed = 20;
  constexpr std::size_t most_stacks = 3;
  Finding finding{.kind = kind, .message = history(books, *objects.front()), .severity = severity};
  finding.site = reinterpret_cast<std::uintptr_t>(objects.front()->made.site);
  if (objects.size() > 1)
    finding.message = fmt::format("{} objects were left: {}", objects.size(), list(objects));
  for (Object* object : std::span(objects).first(std::min(objects.size(), most_listed))) {
    finding.objects.push_back(object->about ? object->about : object->ref);
    if (objects.size() > 1) finding.details.push_back(history(books, *object));
    if (finding.objects.size() <= most_stacks) Books::add_stacks(finding, *object);
  }
  books.recorder.report(std::move(finding));
  for (Object* object : objects) object->excused = true;  // So that finishing twice says it once.
}

void check_leftovers(Books& books) {
  std::vector<Object*> refused;
  std::vector<Object*> leaked;
  const int process = process_id(books.environment);
  for (Object* object : books.ledger.live()) {
    if (object->owner != Owner::program || object->excused || object->life != Life::alive) continue;
    // While its users are still there, the program may well have heeded the refusal.
    const bool ignored =
        object->refused && (object->children == 0 || books.options.refusals == Severity::error);
    if (object->process == process) (ignored ? refused : leaked).push_back(object);
  }
  for (const Object* object : refused) books.revise("destroy-order", object->destroyed.site, Severity::error);
  report(books, refused, "ignored-ebusy", Severity::error);
  report(books, leaked, "leak", books.latent());
}

void destroyed_after_removal(Visit& visit) {
  if (!visit.refused_with(EIO)) return;
  visit.warn("destroy-after-removal", {&visit.subject()},
             "{} on {} failed with EIO as its device is gone; its memory leaks unless "
             "RDMAV_ALLOW_DISASSOC_DESTROY is set",
             visit.call.op, visit.subject());
}

}  // namespace

void leaks(Table& table) {
  table.on_finish.push_back(check_leftovers);
  table.after(destroying_ops, destroyed_after_removal);
}

}  // namespace verbstorm::checks::rules
