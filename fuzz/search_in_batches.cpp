#include <poll.h>

#include <algorithm>

#include "fuzz/scoreboard.hpp"
#include "fuzz/search.hpp"
#include "sim/core/shared_array.hpp"
#include "sim/run/crash.hpp"
#include "sim/run/worker.hpp"
#include "sim/scenario/run/execute.hpp"

namespace verbstorm::fuzz {
namespace {

Time wall_clock() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

// A worker's life.
class Batch final : public run::Witness {
 public:
  explicit Batch(Scoreboard& board) : board_(board) {}

  void run(const Trials& trials, std::atomic<std::uint64_t>& next) {
    run::report_crashes_to(*this);
    try {
      for (std::uint64_t index = next++; index < trials.count; index = next++) {
        board_.index = index;
        const Trial trial = trials.make(index);
        board_.deadline = wall_clock() + run::wall_clock_limit(trial.scenario, trial.options);
        board_.trace_digest +=
            mix(trial.options.seed, execute(trial.scenario, trial.options, *this, false).trace_hash);
        ++board_.runs;
      }
      board_.end = Scoreboard::End::out_of_trials;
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

class InBatches final : public Search {
 public:
  InBatches(Trials trials, std::size_t jobs) : trials_(std::move(trials)), boards_(jobs), workers_(jobs) {}

  std::optional<Hit> next(Duration patience) override {
    std::vector<pollfd> ends;
    for (std::size_t job = 0; job < workers_.size(); ++job) {
      if (!workers_[job] && next_[0] < trials_.count) start(job);
      ends.push_back({workers_[job] ? workers_[job]->descriptor() : -1, POLLIN, 0});
    }
    if (finished()) return std::nullopt;
    ::poll(ends.data(), ends.size(),
           static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience).count()));
    for (std::size_t job = 0; job < workers_.size(); ++job) {
      const Time deadline = boards_[job].deadline;
      const bool stuck = ends[job].revents == 0 && deadline != Time{} && wall_clock() > deadline;
      if (!workers_[job] || (ends[job].revents == 0 && !stuck)) continue;
      if (std::optional<Hit> hit = bury(job, stuck)) return hit;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool finished() const override {
    return next_[0] >= trials_.count &&
           std::ranges::none_of(workers_, [](const auto& worker) { return !!worker; });
  }

  [[nodiscard]] Tally tally() const override {
    Tally total;
    for (std::size_t job = 0; job < workers_.size(); ++job) total += boards_[job].tally();
    return total;
  }

 private:
  void start(std::size_t job) {
    boards_[job].end = Scoreboard::End::unexplained;
    boards_[job].deadline = Time{};
    workers_[job] = std::make_unique<run::Worker>([&] { Batch(boards_[job]).run(trials_, next_[0]); });
  }

  std::optional<Hit> bury(std::size_t job, bool stuck) {
    const std::unique_ptr<run::Worker> worker = std::move(workers_[job]);
    const int status = worker->reap();
    Scoreboard& board = boards_[job];
    if (board.end == Scoreboard::End::out_of_trials) return std::nullopt;
    if (board.end == Scoreboard::End::failure) throw Failure(board.status, std::string(board.message.view()));
    ++board.runs;
    if (board.end == Scoreboard::End::finding) {
      return Hit{board.index,
                 {std::string(board.kind.view()), std::string(board.message.view()), board.site}};
    }
    const Finding death = stuck ? run::explain_silence() : run::explain_death(status, worker->errors());
    return Hit{board.index, Symptom::of(death)};
  }

  Trials trials_;
  SharedArray<std::atomic<std::uint64_t>> next_{1};
  SharedArray<Scoreboard> boards_;
  std::vector<std::unique_ptr<run::Worker>> workers_;
};

}  // namespace

std::unique_ptr<Search> search_in_batches(Trials trials, int jobs) {
  return std::make_unique<InBatches>(std::move(trials), static_cast<std::size_t>(jobs));
}

}  // namespace verbstorm::fuzz
