#include "sim/checks/checker.hpp"

#include <algorithm>

#include "sim/checks/arguments.hpp"
#include "sim/checks/handles.hpp"
#include "sim/checks/labels.hpp"
#include "sim/checks/table.hpp"

namespace verbstorm::checks {
namespace {

void run(const Table::Hooks& hooks, Inspection& inspection) {
  if (!inspection.call.nested) {
    for (const Hook rule : hooks.rules) {
      rule(inspection);
      if (inspection.stopped) return;
    }
  }
  for (const Hook tracker : hooks.trackers) tracker(inspection);
}

// A call about an event is told as one about the event's id.
ObjectRef public_name(const Object& object) {
  return object.ref.kind == ObjectKind::event ? object.about : object.ref;
}

int descriptor_of(const Object& object) {
  if (object.life != Life::alive) return -1;
  if (object.ref.kind == ObjectKind::context) return object.readable<ibv_context>()->async_fd;
  if (object.ref.kind == ObjectKind::comp_channel) return object.readable<ibv_comp_channel>()->fd;
  return object.ref.kind == ObjectKind::event_channel ? object.readable<rdma_event_channel>()->fd : -1;
}

}  // namespace

struct Checker::State : Records {
  const Table& hooks = table();

  [[nodiscard]] const Table::Row& row(Op op) const { return hooks.rows[static_cast<std::size_t>(op)]; }

  Subject subject_of(const Object* object) {
    const Label task = environment.label();
    return object != nullptr ? Subject{public_name(*object), label_of_use(*object, task)} : Subject{{}, task};
  }

  // In librdmacm's own calls, the address of a destroyed object is likelier that of one made unseen.
  [[nodiscard]] const Object* find(const Call& call, Handle handle) const {
    const Object* object = ledger.find(handle.kind, handle.address);
    const bool doubtful =
        object != nullptr && call.nested && object->dead() && object->destroyed.op != call.op;
    return doubtful ? nullptr : object;
  }

  // False if before() left nothing to do.
  bool close(const Call& call, OpenCall& open) {
    const TaskId task = environment.task();
    for (std::size_t index = open_calls.size(); index-- > 0;) {
      if (open_calls[index].task != task || open_calls[index].op != call.op) continue;
      open = std::move(open_calls[index]);
      open_calls.erase(open_calls.begin() + static_cast<std::ptrdiff_t>(index));
      return true;
    }
    return false;
  }
};

Checker::Checker(Environment& environment, Recorder& recorder, Options options)
    : state_(new State{{environment, recorder, options}}) {
  if (options.keeps_changes) state_->ledger.changes.emplace();
}

Checker::~Checker() = default;

Subject Checker::subject(const Call& call) {
  const Handles handles = handles_given(call);
  return state_->subject_of(handles.count > 0 ? state_->find(call, handles.items[0]) : nullptr);
}

Subject Checker::subject(const void* handle) {
  using enum ObjectKind;
  for (const ObjectKind kind :
       {qp, id, cq, event_channel, comp_channel, context, srq, pd, mr, mw, ah, event}) {
    if (const Object* object = state_->ledger.find_live(kind, handle)) return state_->subject_of(object);
  }
  return state_->subject_of(nullptr);
}

bool Checker::names_nothing_usable(const Call& call) const {
  const Handles handles = handles_given(call);
  if (handles.count == 0) return false;
  const Object* object = state_->ledger.find(handles.items[0].kind, handles.items[0].address);
  return handles.items[0].address == nullptr || (object != nullptr && object->life != Life::alive);
}

ibv_qp* Checker::queue_pair(const ibv_cq* cq, std::uint32_t qp_num) {
  const Object* known = state_->ledger.find(ObjectKind::cq, cq);
  const Object* qp = known != nullptr ? state_->ledger.queue_pair(*known, qp_num) : nullptr;
  return qp != nullptr ? const_cast<ibv_qp*>(qp->readable<ibv_qp>()) : nullptr;
}

std::vector<ObjectRef> Checker::objects(const Call& call) {
  std::vector<ObjectRef> names;
  const auto add = [&](const Object* object) {
    const ObjectRef name = object != nullptr ? public_name(*object) : ObjectRef{};
    if (name && std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  const Handles handles = handles_given(call);
  for (const Handle handle : handles) add(state_->find(call, handle));
  if (call.returned != nullptr) add(state_->find(call, handle_returned(call)));
  if (handles.count > 0 && handles.items[0].kind == ObjectKind::id) {
    Object* id = state_->ledger.find_live(ObjectKind::id, handles.items[0].address);
    const bool about_qp =
        call.op == Op::rdma_create_qp || call.op == Op::rdma_create_qp_ex || call.op == Op::rdma_destroy_qp;
    if (id != nullptr && about_qp) add(id->as<CmId>().qp.get());
  }
  return names;
}

bool Checker::before(const Call& call) {
  State& state = *state_;
  const Table::Row& row = state.row(call.op);
  OpenCall open{.op = call.op, .task = state.environment.task(), .serial = state.ledger.serial()};
  Inspection inspection{state, call, open};
  const bool followed = check_handles(inspection, row.destroys);
  if (!followed || inspection.stopped) return !inspection.stopped;
  if (open.subject && open.subject->label.path < 0) adopt_path(*open.subject, state.environment.label());
  run(row.before, inspection);
  if (inspection.stopped) return false;
  state.open_calls.push_back(std::move(open));
  return true;
}

void Checker::after(const Call& call) {
  OpenCall open;
  if (!state_->close(call, open)) return;
  Inspection inspection{*state_, call, open};
  run(state_->row(call.op).after, inspection);
}

void Checker::abandon(const Call& call) {
  OpenCall open;
  if (!state_->close(call, open) || !open.subject) return;
  if (state_->row(call.op).destroys && !open.subject->dead()) {
    open.subject->life = Life::alive;  // How far it got is anyone's guess.
    open.subject->excused = true;
  }
}

void Checker::finish() {
  for (const auto rule : state_->hooks.on_finish) rule(*state_);
}

std::vector<std::string> Checker::explain_hang() {
  std::vector<std::string> lines;
  for (const auto rule : state_->hooks.on_hang) rule(*state_, lines);
  return lines;
}

std::vector<Change> Checker::take_changes() {
  std::vector<Change> changes;
  if (!state_->ledger.changes) return changes;
  for (const auto& [object, made] : std::exchange(*state_->ledger.changes, {})) {
    Change& change = changes.emplace_back(Change{object->ref, made});
    if (!made) continue;
    const Object* channel = object->parent(Parent::channel);
    change = {object->ref,
              true,
              object->owner == Owner::program,
              object->handle,
              descriptor_of(*object),
              channel != nullptr ? channel->ref : ObjectRef{},
              object->made.op,
              object->made.task,
              object->made.stack ? *object->made.stack : RawStack{}};
  }
  return changes;
}

std::size_t Checker::live_objects() const {
  const auto programs = [](const Object* object) {
    return object->owner == Owner::program && !object->excused;
  };
  return static_cast<std::size_t>(std::ranges::count_if(state_->ledger.live(), programs));
}

}  // namespace verbstorm::checks
