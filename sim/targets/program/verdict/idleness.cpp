#include "sim/targets/program/verdict/idleness.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "sim/host/descriptor.hpp"
#include "sim/host/system.hpp"
#include "sim/targets/program/shared/inventory.hpp"
#include "sim/targets/program/verdict/hang.hpp"

namespace verbstorm::exec {
namespace {

using process::Word;

template <typename Value>
std::vector<Value> array_in(pid_t process, Word address, Word count) {
  std::vector<Value> values(static_cast<std::size_t>(std::clamp<Word>(count, 0, 1 << 16)));
  const iovec here{values.data(), values.size() * sizeof(Value)};
  const iovec there{reinterpret_cast<void*>(address), here.iov_len};
  return ::process_vm_readv(process, &here, 1, &there, 1, 0) > 0 ? values : std::vector<Value>{};
}

// An epoll descriptor stands for those that it watches.
void add_descriptor(pid_t process, int descriptor, std::vector<int>& all) {
  if (descriptor < 0 || std::ranges::count(all, descriptor) != 0) return;
  all.push_back(descriptor);
  std::istringstream words(host::read_setting(fmt::format("/proc/{}/fdinfo/{}", process, descriptor)));
  for (std::string word; words >> word;) {
    if (int watched = 0; word == "tfd:" && words >> watched) add_descriptor(process, watched, all);
  }
}

struct Sleep {
  TaskId task = 0;
  std::string_view call;  // Empty for a read, which is a get of rdma-core's.
  std::vector<int> descriptors;
};

Sleep sleep_in(pid_t process, const process::SystemCall& call) {
  Sleep sleep;
  const auto add = [&](Word descriptor) {
    add_descriptor(process, static_cast<int>(descriptor), sleep.descriptors);
  };
  if (call.number == SYS_poll || call.number == SYS_ppoll) {
    sleep.call = "poll";
    for (const pollfd& each : array_in<pollfd>(process, call.args[0], call.args[1])) add(each.fd);
  } else if (call.number == SYS_select || call.number == SYS_pselect6) {
    sleep.call = "select";
    const auto bytes =
        array_in<std::uint8_t>(process, call.args[1], (static_cast<int>(call.args[0]) + 7) / 8);
    for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
      if ((bytes[bit / 8] >> bit % 8 & 1) != 0) add(static_cast<Word>(bit));
    }
  } else if (call.number == SYS_epoll_wait || call.number == SYS_epoll_pwait ||
             call.number == SYS_epoll_pwait2) {
    sleep.call = "epoll";
    add(call.args[0]);
  } else if (call.number == SYS_read) {
    add(call.args[0]);
  }
  return sleep;
}

class Study {
 public:
  Study(const ProcessRecord& slot, const JournalContents& journal, const View& view)
      : slot_(slot), journal_(journal), view_(view), objects_(inventory_of(journal)) {
    std::erase_if(objects_, [](const MadeObject& each) { return !each.alive(); });
    for (const auto& [thread, call] : view.calls)
      sleeps_.emplace_back(sleep_in(view.real_id, call)).task = task_of(thread, journal);
  }

  Idleness conclude() {
    bool awaits_cm_event = std::ranges::any_of(slot_.waiting, [](const WaitingCall& call) {
      return call.task != 0 && (call.op == Op::rdma_get_cm_event || call.op == Op::rdma_get_request);
    });
    for (const MadeObject& each : objects_) {
      if (each.object.kind == ObjectKind::cq) look_at_cq(each);
      if (each.object.kind != ObjectKind::event_channel) continue;
      awaits_cm_event |= sleeper_on(each) != nullptr;
      if (view_.is_readable(each.descriptor))
        add_work(fmt::format("{} has an event that nobody fetches", to_string(each.object)));
    }
    if (slot_.events_ready != 0) add_work("it has a CM event that nobody fetches");
    for (const Sleep& sleep : sleeps_) {
      if (!sleep.call.empty())
        (slept_on(sleep).empty() ? found_.asides : found_.lines).push_back(describe(sleep));
    }
    const auto is_qp = [](const MadeObject& each) { return each.object.kind == ObjectKind::qp; };
    found_.only_listens =
        slot_.listens && awaits_cm_event && !found_.has_work && std::ranges::none_of(objects_, is_qp);
    return found_;
  }

 private:
  [[nodiscard]] const Sleep* sleeper_on(const MadeObject& channel) const {
    const auto found = std::ranges::find_if(sleeps_, [&](const Sleep& sleep) {
      return std::ranges::count(sleep.descriptors, channel.descriptor) != 0;
    });
    return found != sleeps_.end() ? &*found : nullptr;
  }

  [[nodiscard]] std::vector<std::string> slept_on(const Sleep& sleep) const {
    std::vector<std::string> names;
    for (const MadeObject& each : objects_) {
      if (std::ranges::count(sleep.descriptors, each.descriptor) != 0)
        names.push_back(to_string(each.object));
    }
    return names;
  }

  [[nodiscard]] std::string describe(const Sleep& sleep) const {
    const std::vector<std::string> names = slept_on(sleep);
    return fmt::format("{} sleeps in {} on {}",
                       sleep.task != 0 ? '"' + task_name(journal_, sleep.task) + '"' : "a thread",
                       sleep.call.empty() ? "a get" : sleep.call,
                       names.empty() ? "nothing of rdma-core's" : fmt::format("{}", fmt::join(names, ", ")));
  }

  void add_work(std::string line, bool first = false) {
    found_.has_work = true;
    found_.lines.insert(first ? found_.lines.begin() : found_.lines.end(), std::move(line));
  }

  void look_at_cq(const MadeObject& cq) {
    const std::optional<CqContents> contents = view_.look_into_cq(cq.address);
    const auto channel = std::ranges::find(objects_, cq.channel, &MadeObject::object);
    const Sleep* sleep = channel != objects_.end() ? sleeper_on(*channel) : nullptr;
    const std::string name = to_string(cq.object);
    const std::size_t count = contents ? contents->completions : 0;
    const std::string held = fmt::format("{} completion{}", count, count == 1 ? "" : "s");
    if (sleep == nullptr) {
      if (contents && contents->from_peer > 0)
        add_work(fmt::format("{} holds {} that nobody polls", name, held));
      return;
    }
    const std::string but = describe(*sleep) + ", but ";
    if (view_.is_readable(channel->descriptor))
      return add_work(fmt::format("{}has left an event on {} unfetched", but, to_string(cq.channel)), true);
    const bool armed = cq.object.number >= slot_.armed.size() || slot_.armed.at(cq.object.number);
    if (count > 0 && !contents->solicited_only) {
      found_.lost_wakeup |= contents->from_peer > 0;
      add_work(fmt::format(
                   "{}{} already holds {} and {}", but, name, held,
                   armed ? "was not emptied after it was armed" : "has not been armed since its last event"),
               true);
    } else if (!armed) {
      found_.has_work |= !contents;
      found_.lines.push_back(fmt::format("{}nobody has armed {} since its last event", but, name));
    }
  }

  const ProcessRecord& slot_;
  const JournalContents& journal_;
  const View& view_;
  std::vector<MadeObject> objects_;
  std::vector<Sleep> sleeps_;
  Idleness found_;
};

}  // namespace

View view_real_process(pid_t process) {
  View view{.real_id = process, .look_into_cq = [](std::uint64_t /*address*/) { return std::nullopt; }};
  for (const std::string& thread : host::names_in(fmt::format("/proc/{}/task", process))) {
    std::istringstream words(host::read_setting(fmt::format("/proc/{}/task/{}/syscall", process, thread)));
    process::SystemCall call{};
    if (!(words >> call.number)) continue;
    for (std::uint64_t value = 0; Word & argument : call.args)
      argument = words >> std::hex >> value ? static_cast<Word>(value) : 0;
    view.calls.emplace_back(std::stoi(thread), call);
  }
  view.is_readable = [process](int descriptor) {
    const host::Descriptor owner(static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
    const host::Descriptor copy(static_cast<int>(::syscall(SYS_pidfd_getfd, owner.get(), descriptor, 0)));
    pollfd look{copy.get(), POLLIN, 0};
    return ::poll(&look, 1, 0) > 0;
  };
  return view;
}

Idleness study_idleness(const ProcessRecord& slot, const JournalContents& journal, const View& view) {
  return Study(slot, journal, view).conclude();
}

}  // namespace verbstorm::exec
