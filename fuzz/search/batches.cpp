#include <poll.h>

#include <algorithm>

#include "fuzz/search/runner.hpp"
#include "fuzz/search/scoreboard.hpp"
#include "sim/core/random.hpp"
#include "sim/core/shared_array.hpp"
#include "sim/run/crash.hpp"
#include "sim/run/worker.hpp"

namespace verbstorm::fuzz {
namespace {

Time wall_clock() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

// A worker's life.
class Batch final : public run::Observer {
 public:
  explicit Batch(Scoreboard& board) : board_(board) {}

  void run(const Cases& cases, std::atomic<std::uint64_t>& next) {
    run::report_crashes_to(*this);
    try {
      for (std::uint64_t index = next++; index < cases.count; index = next++) {
        board_.index = index;
        const run::Case one = cases.make(index);
        board_.deadline = wall_clock() + one.input->wall_clock_limit();
        board_.trace_digest += mix(one.seed, one.input->run_untraced(one.seed, one.schedule, *this));
        ++board_.runs;
      }
      board_.end = Scoreboard::End::out_of_cases;
    } catch (const Failure& failure) {
      board_.status = failure.status();
      board_.message = failure.what();
      board_.end = Scoreboard::End::failure;
    }
  }

 private:
  void add(const TraceLine& /*line*/) override {}
  void add(const Finding& finding) override {
    if (finding.severity != Severity::error) return;
    board_.kind = finding.kind;
    board_.message = finding.message;
    board_.site = finding.site;
    board_.end = Scoreboard::End::finding;
    ::_exit(0);
  }
  void fault_fired(std::size_t /*fault*/) override { ++board_.faults_fired; }
  void reached(std::string_view category, std::string_view what) override { board_.count(category, what); }

  Scoreboard& board_;
};

class InBatches final : public Runner {
 public:
  InBatches(Cases cases, std::size_t jobs) : cases_(std::move(cases)), boards_(jobs), workers_(jobs) {
    cases_.count = std::min<std::uint64_t>(cases_.count, INT64_MAX);  // Workers count on past the end.
  }

  std::optional<Ended> next(Duration patience) override {
    std::vector<pollfd> ends;
    for (std::size_t job = 0; job < workers_.size(); ++job) {
      if (!workers_[job] && next_[0] < cases_.count) start(job);
      ends.push_back({workers_[job] ? workers_[job]->descriptor() : -1, POLLIN, 0});
    }
    if (finished()) return std::nullopt;
    ::poll(ends.data(), ends.size(),
           static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience).count()));
    for (std::size_t job = 0; job < workers_.size(); ++job) {
      const Time deadline = boards_[job].deadline;
      const bool stuck = ends[job].revents == 0 && deadline != Time{} && wall_clock() > deadline;
      if (!workers_[job] || (ends[job].revents == 0 && !stuck)) continue;
      if (std::optional<Ended> ended = bury(job, stuck)) return ended;
    }
    return std::nullopt;
  }

  void wind_down() override { next_[0] = cases_.count; }

  [[nodiscard]] bool finished() const override {
    return next_[0] >= cases_.count &&
           std::ranges::none_of(workers_, [](const auto& worker) { return !!worker; });
  }

  [[nodiscard]] Tally unreported() const override {
    Tally total;
    for (std::size_t job = 0; job < workers_.size(); ++job) total += boards_[job].tally();
    return total;
  }

 private:
  void start(std::size_t job) {
    boards_[job].end = Scoreboard::End::unexplained;
    boards_[job].deadline = Time{};
    workers_[job] = std::make_unique<run::Worker>([&] { Batch(boards_[job]).run(cases_, next_[0]); });
  }

  std::optional<Ended> bury(std::size_t job, bool stuck) {
    const std::unique_ptr<run::Worker> worker = std::move(workers_[job]);
    const int status = worker->reap();
    Scoreboard& board = boards_[job];
    if (board.end == Scoreboard::End::out_of_cases) return std::nullopt;
    if (board.end == Scoreboard::End::failure) throw Failure(board.status, std::string(board.message.view()));
    const Finding error = board.end == Scoreboard::End::finding
                              ? Finding{.kind = std::string(board.kind.view()),
                                        .message = std::string(board.message.view()),
                                        .site = board.site}
                          : stuck ? run::explain_silence()
                                  : run::explain_death(status, worker->errors());
    return Ended{board.index, {{.verdict = Verdict::fail, .findings = {error}}}};
  }

  Cases cases_;
  SharedArray<std::atomic<std::uint64_t>> next_{1};
  SharedArray<Scoreboard> boards_;
  std::vector<std::unique_ptr<run::Worker>> workers_;
};

}  // namespace

std::unique_ptr<Runner> run_in_batches(Cases cases, std::size_t jobs) {
  return std::make_unique<InBatches>(std::move(cases), jobs);
}

}  // namespace verbstorm::fuzz
