// A thread's fiber: it takes each request, lets the scheduler have its say, and answers.

#include <fmt/core.h>

#include "sim/core/failure.hpp"
#include "sim/core/invariant.hpp"
#include "sim/process/kernel/calls.hpp"
#include "sim/process/rdma/verbs.hpp"

namespace verbstorm::process {
namespace {

// What any request is taken to cost, so that time passes for threads that never sleep.
constexpr Duration request_time = std::chrono::microseconds(1);

ObjectRef place(ObjectKind kind, Word number) {
  return {kind, static_cast<std::uint32_t>(number) + 1};
}

Reply answer_call(Thread& thread, Request request, const SystemCall& call, const FileFacts& file) {
  const bool is_verb = request == Request::verb;
  const ObjectKind kind = is_verb ? ObjectKind::qp : ObjectKind::descriptor;
  thread.point(place(kind, 2 * call.number));
  Call details{thread, call.number, call.args, file};
  Reply reply = 0;
  if (!is_verb) thread.call_under_way = call;
  try {
    reply = is_verb ? thread.simulation.verbs->answer(details) : answer_system_call(details);
  } catch (const CallFailed& failure) {
    reply = is_verb ? failure.error : -failure.error;
  }
  thread.call_under_way.reset();
  if (!is_verb && reply.result == -EAGAIN) thread.looked_in_vain();
  // Another thread may see what the call did before this one has gone on. A reply of any other kind has
  // arguments in the mailbox, which must stay as they are.
  if (reply.order == Order::resume && !details.returns_at_once) {
    thread.doze_if_idle();
    thread.point(place(kind, 2 * call.number + 1));
  }
  return reply;
}

Reply answer_request(Thread& thread) {
  Simulation& simulation = thread.simulation;
  const Request request = thread.mailbox.request;
  const SystemCall call = thread.mailbox.call;
  const FileFacts file = thread.mailbox.file;
  if (request == Request::debug)
    return simulation.settings.attach_debugger(thread.process), 0;  // Leaves no trace.
  ++simulation.requests;
  simulation.scheduler().work_until(std::max(Time(simulation.shared.clock_ns), simulation.now()) +
                                    request_time);
  for (const Word part :
       {Word{thread.task}, static_cast<Word>(request), call.number, simulation.now().count()})
    simulation.digest = mix(simulation.digest, static_cast<std::uint64_t>(part));
  simulation.settings.on_request();

  switch (request) {
    case Request::system_call:
    case Request::verb:
      return answer_call(thread, request, call, file);
    case Request::lock:
    case Request::entry:
      thread.doze_if_idle();
      thread.point(place(request == Request::lock ? ObjectKind::mutex : ObjectKind::id, call.args[0]));
      return 0;
    case Request::idle:
      thread.spins_on_memory |= call.args[0] != 0;
      thread.doze();
      return 0;
    case Request::overrun:
      simulation.refuse(thread, "a thread that runs for over 20 s without a call");
    case Request::refuse:
      simulation.refuse(thread, thread.read_text(call.args[0]));
    default:
      invariant(false, "a thread that has been resumed comes back with a request");
      return 0;
  }
}

}  // namespace

void serve(Thread& thread) try {
  thread.point({ObjectKind::task, 1});
  for (Reply reply = 0;; reply = answer_request(thread)) thread.hand_back(reply);
} catch (const Gone&) {  // NOLINT(bugprone-empty-catch): so does its fiber.
}

}  // namespace verbstorm::process
