#pragma once

#include <map>
#include <variant>

#include "sim/fabric/verbs/verbs.hpp"
#include "sim/process/kernel/calls.hpp"

namespace verbstorm::process {

// The driver behind the shim's stand-in for libibverbs. It pairs each structure in a program with an object
// of the fabric's. An answer is a positive errno, or for a poll its count.
class Verbs {
 public:
  explicit Verbs(Simulation& simulation) : simulation_(simulation), world_(simulation.fabric.world()) {}

  Word answer(Call& call);
  // Destroys what the process has left, as the kernel does.
  void release(const Process& process);

  // Null if the process has none there.
  [[nodiscard]] const fabric::Cq* cq_at(const Process& process, Word address) const;
  // 0 unless the program still has the object.
  [[nodiscard]] Word address_of(const void* object) const;

 private:
  using Object = std::variant<fabric::Context*, fabric::Pd*, fabric::Mr*, fabric::Mw*, fabric::Ah*,
                              fabric::CompChannel*, fabric::Cq*, fabric::Srq*, fabric::Qp*>;
  struct Handle {
    Object object;
    std::uint64_t serial;
  };

  // Throws CallFailed.
  template <typename Wanted>
  Wanted& object_at(const Call& call, Word address) {
    const auto found = handles_.find({call.thread.process.id, address});
    if (found == handles_.end()) throw CallFailed{call.thread.process.forked ? EACCES : EINVAL};
    if (!std::holds_alternative<Wanted*>(found->second.object)) throw CallFailed{EINVAL};
    return *std::get<Wanted*>(found->second.object);
  }
  template <typename Wanted>
  Wanted* maybe_object(const Call& call, const void* address) {
    return address != nullptr ? &object_at<Wanted>(call, reinterpret_cast<Word>(address)) : nullptr;
  }

  // objects.cpp
  template <typename Made>
  Made& adopt(Call& call, Made* made);
  int destroy(Object object);
  Word describe(Call& call);
  Word create(Call& call);
  Word create_queue(Call& call);
  Word modify(Call& call);
  Word forget(Call& call);

  // work.cpp
  Word poll(Call& call);
  Word post_sends(Call& call);
  Word post_receives(Call& call);
  Word bind_window(Call& call);

  Simulation& simulation_;
  fabric::World& world_;
  std::map<std::pair<pid_t, Word>, Handle> handles_;
  std::map<const void*, Word> addresses_;
  std::uint64_t last_serial_ = 0;
};

// events.cpp: each returns the thread's descriptor.
Word open_async_events(Thread& thread, fabric::Context& context);
Word open_cq_events(Thread& thread, fabric::CompChannel& channel);

}  // namespace verbstorm::process
