// The descriptors from which the stand-in reads events. It counts the acks, so the fabric has its own at
// once.

#include <fcntl.h>

#include "sim/core/events.hpp"
#include "sim/process/kernel/files.hpp"
#include "sim/process/rdma/verbs.hpp"

namespace verbstorm::process {
namespace {

// A descriptor may outlive its object, and then never has anything to read.
template <typename Source>
class EventFile final : public File {
 public:
  EventFile(Simulation& simulation, Source& source) : File(simulation), source_(&source) {
    follow(source.signal.descriptor);
  }

  Word read(Call& call, Transfer& transfer) override {
    if (source_.get() == nullptr || source_.get()->signal.descriptor < 0) return -EAGAIN;
    const Word result = take(*source_.get(), call.thread, transfer);
    call.returns_at_once = result > 0;  // A destroy has to find the event counted.
    return result;
  }

 private:
  Word take(fabric::CompChannel& channel, Thread& thread, const Transfer& transfer) {
    fabric::World& world = simulation_.fabric.world();
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    if (const int error = get_cq_event(world, channel, cq, unused)) return -error;
    ack_cq_events(world, cq, 1);
    const Word address = simulation_.verbs->address_of(static_cast<fabric::Cq*>(cq));
    return transfer.scatter(thread, &address, sizeof address);
  }

  Word take(fabric::Context& context, Thread& thread, const Transfer& transfer) {
    fabric::World& world = simulation_.fabric.world();
    ibv_async_event event{};
    if (const int error = get_async_event(world, context, event)) return -error;
    ack_async_event(world, event);
    const auto translate = [&]<typename Handle>(Handle*& handle, const void* object) {
      handle = reinterpret_cast<Handle*>(simulation_.verbs->address_of(object));
    };
    auto& element = event.element;
    const ObjectKind kind = element_kind(event.event_type);
    if (kind == ObjectKind::cq) translate(element.cq, static_cast<fabric::Cq*>(element.cq));
    if (kind == ObjectKind::qp) translate(element.qp, static_cast<fabric::Qp*>(element.qp));
    if (kind == ObjectKind::srq) translate(element.srq, static_cast<fabric::Srq*>(element.srq));
    return transfer.scatter(thread, &event, sizeof event);
  }

  fabric::Ref<Source> source_;
};

template <typename Source>
Word open_events(Thread& thread, Source& source) {
  Simulation& simulation = thread.simulation;
  return simulation.files->open(thread, std::make_shared<EventFile<Source>>(simulation, source), O_CLOEXEC);
}

}  // namespace

Word open_async_events(Thread& thread, fabric::Context& context) {
  return open_events(thread, context);
}

Word open_cq_events(Thread& thread, fabric::CompChannel& channel) {
  return open_events(thread, channel);
}

}  // namespace verbstorm::process
