#include "fuzz/search/pool.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <deque>
#include <ext/stdio_filebuf.h>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "sim/host/system.hpp"
#include "sim/run/outcome_archive.hpp"
#include "sim/run/worker.hpp"

namespace verbstorm::fuzz {
namespace {

using FileBuffer = __gnu_cxx::stdio_filebuf<char>;

struct Request {
  std::string file;  // Empty for the baseline.
  std::uint64_t seed = 0;
  std::string strategy;
  bool pauses = false;

  void serialize(auto& archive) { archive(file, seed, strategy, pauses); }
};

int serve_on(int socket, const run::Target& target, const std::function<int()>& delegate) try {
  if (delegate) {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(socket, stream);
    return delegate();
  }
  serve(target, socket, socket);
  return 0;
} catch (const Failure& failure) {
  std::fputs(failure.what(), stderr);
  return static_cast<int>(failure.status());
}

}  // namespace

void serve(const run::Target& target, int input, int output) {
  FileBuffer from(input, std::ios::in);
  FileBuffer to(output, std::ios::out);
  std::istream requests(&from);
  std::ostream replies(&to);
  for (Request request; requests.peek() != EOF; replies.flush()) {
    cereal::BinaryInputArchive{requests}(request);
    const run::InputPtr what = request.file.empty() ? target.baseline() : target.load(request.file);
    cereal::BinaryOutputArchive{replies}(what->run(request.seed, {request.strategy, request.pauses}));
  }
}

class Pool::Job {
 public:
  Job(std::array<int, 2> ends, const run::Target& target, const std::function<int()>& delegate)
      : replies_(ends[0], std::ios::in), worker_([&] { ::_exit(serve_on(ends[1], target, delegate)); }) {
    ::close(ends[1]);
  }

  Awaited start(const run::Case& one) {
    const std::string request = encode(Request{one.input ? one.input->save({.seed = one.seed}) : "", one.seed,
                                               one.schedule.strategy, one.schedule.pauses});
    ::send(descriptor(), request.data(), request.size(), MSG_NOSIGNAL);  // receive() explains a failure.
    return awaited = std::make_shared<Awaited::element_type>();
  }

  run::Outcome receive() try {
    std::istream stream(&replies_);
    run::Outcome outcome;
    cereal::BinaryInputArchive{stream}(outcome);
    return outcome;
  } catch (const std::exception&) {
    std::ignore = worker_.ends_within(std::chrono::seconds(30));
    const int status = worker_.reap();
    std::string words(trim(worker_.errors()));
    if (constexpr std::string_view name = "verbstorm: "; words.starts_with(name)) words.erase(0, name.size());
    for (const ExitStatus known : {ExitStatus::bad_input, ExitStatus::cannot_run}) {
      if (status == static_cast<int>(known)) throw Failure(known, words);
    }
    throw RigBroke(fmt::format("a job ended with status {}{}{}", status, words.empty() ? "" : ": ", words));
  }

  int descriptor() { return replies_.fd(); }

  Awaited awaited;  // Null while it is idle.

 private:
  FileBuffer replies_;
  run::Worker worker_;
};

class Pool::InOrder final : public Runner {
 public:
  InOrder(Pool& pool, Cases cases, std::size_t jobs) : pool_(pool), cases_(std::move(cases)), jobs_(jobs) {}

  std::optional<Ended> next(Duration patience) override {
    // The other jobs may get this far ahead of a slow run. One job alone is idle whenever this returns a run.
    const std::size_t most_started = 1 + 16 * (jobs_ - 1);
    while (started_.size() < most_started && returned_ + started_.size() < cases_.count) {
      Job* job = pool_.idle_job();
      if (job == nullptr) break;
      started_.push_back(job->start(cases_.make(returned_ + started_.size())));
    }
    if (!ready() && !finished()) pool_.collect(patience);
    if (!ready()) return std::nullopt;
    Ended ended{returned_++, std::move(*started_.front()).value_or(run::Outcome{})};
    started_.pop_front();
    pool_.target_.judge(ended.outcome.result);
    return ended;
  }

  void wind_down() override { cases_.count = returned_ + started_.size(); }
  [[nodiscard]] bool finished() const override { return returned_ == cases_.count; }

 private:
  [[nodiscard]] bool ready() const { return !started_.empty() && started_.front()->has_value(); }

  Pool& pool_;
  Cases cases_;
  std::size_t jobs_;
  std::uint64_t returned_ = 0;
  std::deque<Awaited> started_;
};

Pool::Pool(run::Target& target, Settings settings) : target_(target), settings_(std::move(settings)) {}
Pool::~Pool() = default;

std::unique_ptr<Runner> Pool::run_traced(Cases cases, std::size_t jobs) {
  return std::make_unique<InOrder>(*this, std::move(cases), jobs);
}

std::unique_ptr<Runner> Pool::search(Cases cases, std::size_t jobs) {
  return target_.repeats_exactly() ? run_in_batches(std::move(cases), jobs)
                                   : run_traced(std::move(cases), jobs);
}

std::optional<run::Outcome> Pool::run(const run::Case& one) {
  for (InOrder runner(*this, {1, [&](std::uint64_t /*index*/) { return one; }}, 1); !interrupted();) {
    if (std::optional<Ended> ended = runner.next(std::chrono::milliseconds(100)))
      return std::move(ended->outcome);
  }
  return std::nullopt;
}

Pool::Job* Pool::idle_job() {
  for (const auto& job : jobs_) {
    if (!job->awaited) return job.get();
  }
  if (jobs_.size() == settings_.jobs) return nullptr;
  std::array<int, 2> ends{};
  host::checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "start a job");
  return jobs_.emplace_back(std::make_unique<Job>(ends, target_, settings_.delegate)).get();
}

void Pool::collect(Duration patience) {
  std::vector<pollfd> ends;
  ends.reserve(jobs_.size());
  for (const auto& job : jobs_) ends.push_back({job->awaited ? job->descriptor() : -1, POLLIN, 0});
  ::poll(ends.data(), ends.size(), static_cast<int>(patience / std::chrono::milliseconds(1)));
  for (std::size_t at = 0; at < ends.size() && !interrupted(); ++at) {
    if (ends[at].revents == 0) continue;
    run::Outcome outcome = jobs_[at]->receive();
    for (Finding& finding : outcome.result.findings) finding.site = 0;  // An address in some other process.
    *std::exchange(jobs_[at]->awaited, nullptr) = std::move(outcome);
  }
}

}  // namespace verbstorm::fuzz
