#include "sim/targets/kernel/search/bench.hpp"

#include <poll.h>

#include <algorithm>
#include <array>

#include "sim/core/archive.hpp"
#include "sim/core/files.hpp"
#include "sim/guest/relay.hpp"
#include "sim/run/outcome.hpp"
#include "sim/targets/kernel/complaint.hpp"

namespace verbstorm::kernel {
namespace {

using namespace std::chrono_literals;

constexpr auto tick = 50ms;
// The kernel's own watchdog speaks after 22 s of a lock-up.
constexpr auto silence_limit = 60s;
// For the rest of a report to come out, and a crash that it foretells.
constexpr auto quiet_after_finding = 500ms;
constexpr auto longest_after_finding = 4s;
constexpr int tries = 3;

}  // namespace

Story Bench::run(const Plan& plan) {
  for (int attempt = 0; attempt < tries; ++attempt) {
    Story story = try_once(plan);
    if (story.findings.empty() || !is_emulators_fault(story.findings.front())) return story;
  }
  throw RigBroke("the emulator crashes whenever the kernel patches its own code; use KVM or a newer QEMU");
}

void Bench::start_guest() {
  machine_ = std::make_unique<host::Machine>(host::GuestOptions{.kernel = kernel_, .tests_kernel = true});
  channel_.emplace(machine_->port().channel);
  journal_read_ = 0;
  runner_said_.clear();
  runner_ended_ = false;
  const std::filesystem::path runner =
      own_program().parent_path().parent_path() / "libexec/verbstorm-kernel-runner";
  host::Request request = host::make_request({runner});
  request.output_columns = request.error_columns = request.merged = 0;
  channel_->send(host::MessageKind::run, host::encode(request));
}

void Bench::take_messages() {
  while (const std::optional<host::Message> message = channel_ ? channel_->next() : std::nullopt) {
    using enum host::MessageKind;
    if (message->kind == error_output || message->kind == broke) runner_said_ += message->body;
    runner_ended_ |= message->kind == finished || message->kind == broke;
  }
}

// Time is counted in ticks, so that a while in which this process was stopped is not.
Bench::Ending Bench::follow(std::string& journal) {
  Duration silence{};
  Duration quiet{};
  std::optional<std::chrono::steady_clock::time_point> found_at;
  for (std::size_t examined = 0;;) {
    pollfd readable{machine_->port().channel, POLLIN, 0};
    const bool heard = ::poll(&readable, 1, tick.count()) > 0;
    const bool stopped = heard && !channel_.value().fill();
    silence = heard ? Duration{} : silence + tick;
    if (!heard) quiet += tick;
    take_messages();

    std::array<char, 65536> block;
    for (ssize_t size = 0;
         (size = ::pread(machine_->port().journal, block.data(), block.size(), journal_read_)) > 0;) {
      journal.append(block.data(), static_cast<std::size_t>(size));
      journal_read_ += size;
      quiet = {};
    }
    const std::string_view news =
        std::string_view(journal).substr(examined, journal.rfind('\n') + 1 - examined);
    examined += news.size();
    if (!found_at && has_finding(news)) found_at = std::chrono::steady_clock::now();

    if (stopped) return Ending::guest_stopped;
    if (has_end(news) || runner_ended_) return Ending::told;
    if (found_at && (quiet >= quiet_after_finding ||
                     std::chrono::steady_clock::now() - *found_at >= longest_after_finding))
      return Ending::told;
    if (silence >= silence_limit) return Ending::guest_silent;
  }
}

Story Bench::try_once(const Plan& plan) {
  if (!machine_) start_guest();
  channel_.value().send(host::MessageKind::input, encode(plan));
  std::string journal;
  const Ending ending = follow(journal);
  Story story = read_story(journal, sources_);
  const bool unharmed = std::ranges::all_of(
      story.findings, [](const Finding& finding) { return finding.kind == harmless_kind; });
  if (story.ended && unharmed && story.broke.empty() && story.unable.empty()) return story;

  const std::unique_ptr<host::Machine> used = std::move(machine_);
  if (!unharmed) return story;
  if (!story.unable.empty()) throw CannotRun(story.unable);
  if (!story.broke.empty()) throw RigBroke(story.broke);
  if (runner_ended_) throw RigBroke("the runner in the guest has failed: " + runner_said_);
  if (ending == Ending::guest_stopped || !story.began)
    guest_broke(used->port(), "the guest failed outside the modules");
  story.findings.push_back(
      run::at_the_end(story.trace, {.kind = "hang", .message = "the whole kernel has locked up"}));
  return story;
}

}  // namespace verbstorm::kernel
