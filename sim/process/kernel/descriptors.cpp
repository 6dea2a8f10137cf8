// Waiting for descriptors, and closing them. The real kernel knows which are ready, so a thread that waits
// looks again whenever anything has happened that could have changed one.

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "sim/process/kernel/files.hpp"
#include "sim/process/kernel/sockets.hpp"

namespace verbstorm::process {
namespace {

using namespace std::chrono_literals;

Time deadline_in_ms(Simulation& simulation, int milliseconds) {
  return milliseconds < 0 ? never : simulation.now() + std::chrono::milliseconds(milliseconds);
}

std::optional<SignalSet> mask_at(Thread& thread, Word address) {
  return address != 0 ? std::optional(thread.read<SignalSet>(address)) : std::nullopt;
}

std::optional<Reply> unless_none(Word count) {
  return count != 0 ? std::optional<Reply>(count) : std::nullopt;
}

// select() overwrites its sets, so they are put back for each look.
Reply select_descriptors(Call& call, Wait wait) {
  Thread& thread = call.thread;
  const bool in_microseconds = call.number == SYS_select;
  if (const Word limit = call.args[4]; limit != 0 && in_microseconds) {
    const auto given = thread.read<timeval>(limit);
    wait.deadline = call.simulation().now() + std::chrono::seconds(std::min<Word>(given.tv_sec, INT32_MAX)) +
                    std::chrono::microseconds(given.tv_usec);
  } else {
    wait.deadline = deadline_after(thread, limit);
  }
  if (!in_microseconds && call.args[5] != 0) wait.mask = mask_at(thread, thread.read<Word>(call.args[5]));
  std::array<std::vector<Word>, 3> sets;
  for (std::size_t set = 0; set < 3; ++set)
    if (call.args.at(set + 1) != 0)
      sets.at(set) = thread.read_array<Word>(call.args.at(set + 1), (call.number_at(0) + 63) / 64);
  const auto restore = [&] {
    for (std::size_t set = 0; set < 3; ++set)
      thread.write_bytes(call.args.at(set + 1), sets.at(set).data(), sets.at(set).size() * sizeof(Word));
  };
  const Reply reply = thread.block(wait, [&] {
    restore();
    call.simulation().files->show_readiness();
    return unless_none(thread.run(SYS_select, call.args[0], call.args[1], call.args[2], call.args[3],
                                  thread.lend(timeval{})));
  });
  if (reply.result < 0 || reply.order != Order::resume) restore();
  if (call.args[4] != 0 && wait.deadline != never) {
    const Word left = std::max(wait.deadline - call.simulation().now(), 0ns).count();
    thread.write(call.args[4], timespec{left / second_ns, left % second_ns / (in_microseconds ? 1000 : 1)});
  }
  return reply;
}

// As in Linux, a call that is under way holds on to its file.
void spare_sleepers(Thread& closer, Word first, Word last) {
  constexpr Word out_of_the_way = 700;
  for (Thread* other : closer.process.threads) {
    if (other->sleeps_on < first || other->sleeps_on > last) continue;
    const Word copy = closer.run(SYS_fcntl, other->sleeps_on, F_DUPFD_CLOEXEC, out_of_the_way);
    if (copy >= 0) other->sleeps_on = copy;
  }
}

}  // namespace

Reply sleep_on_descriptor(Call& call, const Wait& wait,
                          const std::function<std::optional<Reply>()>& attempt) {
  Thread& thread = call.thread;
  const Word given = thread.sleeps_on = call.number_at(0);
  const Reply reply = thread.block(wait, [&] {
    call.args[0] = thread.sleeps_on;
    return attempt();
  });
  if (const Word copy = std::exchange(thread.sleeps_on, -1); copy != given) {
    thread.run(SYS_close, copy);
    call.simulation().wake_pollers();
    call.simulation().files->release_closed();
  }
  return reply;
}

Reply poll_descriptors(Call& call) {
  Simulation& simulation = call.simulation();
  Thread& thread = call.thread;
  Wait wait{&simulation.pollers, "a descriptor"};
  if (call.number == SYS_select || call.number == SYS_pselect6) return select_descriptors(call, wait);
  const bool plain = call.number == SYS_poll;
  wait.deadline =
      plain ? deadline_in_ms(simulation, call.number_at(2)) : deadline_after(thread, call.args[2]);
  if (!plain) wait.mask = mask_at(thread, call.args[3]);
  return thread.block(wait, [&] {
    simulation.files->show_readiness();
    const Word count = thread.run(SYS_poll, call.args[0], call.args[1], 0);
    if (count > 0) simulation.sockets->correct_poll(thread, call.args[0], call.args[1]);
    return unless_none(count);
  });
}

Reply await_epoll(Call& call) {
  Simulation& simulation = call.simulation();
  Thread& thread = call.thread;
  Wait wait{&simulation.pollers, "a descriptor",
            call.number == SYS_epoll_pwait2 ? deadline_after(thread, call.args[3])
                                            : deadline_in_ms(simulation, call.number_at(3))};
  if (call.number != SYS_epoll_wait) wait.mask = mask_at(thread, call.args[4]);
  return sleep_on_descriptor(call, wait, [&] {
    simulation.files->show_readiness();
    return unless_none(thread.run(SYS_epoll_wait, call.args[0], call.args[1], call.args[2], 0));
  });
}

Reply close_descriptors(Call& call) {
  const bool replaces = call.number == SYS_dup2 || call.number == SYS_dup3;
  const Word first = call.number_at(replaces ? 1 : 0);
  const Word last = call.number == SYS_close_range ? static_cast<unsigned>(call.args[1]) : first;
  if (first >= 0) spare_sleepers(call.thread, first, last);
  const Word result = call.pass_on();
  call.simulation().wake_pollers();
  if (call.number != SYS_close || call.file.mode == S_IFIFO) call.simulation().files->release_closed();
  return result;
}

// A lock also goes when its file is closed, which the supervisor does not hear of. So the thread polls.
Reply lock_file(Call& call) {
  const bool waits = call.number == SYS_fcntl || (call.args[1] & LOCK_NB) == 0;
  call.args[1] = call.number == SYS_flock        ? call.args[1] | LOCK_NB
                 : call.number_at(1) == F_SETLKW ? F_SETLK
                                                 : F_OFD_SETLK;
  for (;; call.thread.doze()) {
    const Word result = call.pass_on();
    if (!waits || (result != -EAGAIN && result != -EACCES)) return result;
    if (signal_due(call.thread, call.thread.mailbox.blocked)) return -EINTR;
  }
}

Reply describe_file(Call& call) {
  const Word result = call.pass_on();
  const std::shared_ptr<File> file = call.simulation().files->find(call.file);
  if (result != 0 || !file) return result;
  const Word at = call.args[call.number == SYS_fstat ? 1 : 2];
  auto status = call.thread.read<struct stat>(at);
  status.st_mode = file->type | (status.st_mode & ~mode_t{S_IFMT});
  call.thread.write(at, status);
  return 0;
}

Reply control_device(Call& call) {
  constexpr unsigned socket_requests = 0x89;
  const bool is_socket = call.file.mode == S_IFSOCK || call.simulation().files->find(call.file);
  if (is_socket && _IOC_TYPE(static_cast<unsigned>(call.args[1])) == socket_requests)
    return control_interface(call);
  return call.pass_on();
}

}  // namespace verbstorm::process
