#include "sim/sched/choices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <optional>

#include "sim/core/failure.hpp"
#include "sim/core/random.hpp"

namespace verbstorm::sched {
namespace {

// A running digest of the points passed.
class Progress {
 public:
  void pass(const Position& point) {
    ++points_;
    hash_ =
        mix(hash_ + static_cast<std::uint64_t>(point.now.count()), point.object.key() * 1021 + point.task);
  }
  [[nodiscard]] std::uint64_t points() const { return points_; }
  [[nodiscard]] std::uint64_t digest() const { return hash_ & 0xffff; }

 private:
  std::uint64_t points_ = 0;
  std::uint64_t hash_ = 0;
};

class Recording final : public Strategy {
 public:
  Recording(std::unique_ptr<Strategy> inner, std::function<void(const Choice&)> sink)
      : inner_(std::move(inner)), sink_(std::move(sink)) {}

  Duration pause(const Position& point, const Timers& timers) override {
    progress_.pass(point);
    if (progress_.points() == next_check_) {
      next_check_ *= 2;
      sink_({point.task, point.count, Choice::Kind::check, progress_.digest()});
    }
    const Duration length = inner_->pause(point, timers);
    if (length > Duration{}) {
      sink_({point.task, point.count, Choice::Kind::pause, static_cast<std::uint64_t>(length.count())});
    }
    return length;
  }

  std::size_t pick(const Position& point, std::span<const Candidate> candidates) override {
    const std::size_t index = inner_->pick(point, candidates);
    if (index != 0) sink_({point.task, point.count, Choice::Kind::run, candidates[index].task});
    return index;
  }

 private:
  std::unique_ptr<Strategy> inner_;
  std::function<void(const Choice&)> sink_;
  Progress progress_;
  std::uint64_t next_check_ = 16;
};

class Replaying final : public Strategy {
 public:
  Replaying(const std::vector<Choice>& choices, Diverged diverged) : diverged_(std::move(diverged)) {
    for (const Choice& choice : choices) pending_[choice.task].push_back(choice);
  }

  Duration pause(const Position& point, const Timers& /*timers*/) override {
    progress_.pass(point);
    if (const auto check = take(point, Choice::Kind::check)) {
      if (check->value != progress_.digest()) {
        diverge(point, fmt::format("the run took another course after scheduling point {}", agreed_));
      }
      agreed_ = progress_.points();
    }
    const auto choice = take(point, Choice::Kind::pause);
    return choice ? Duration(choice->value) : Duration{};
  }

  std::size_t pick(const Position& point, std::span<const Candidate> candidates) override {
    const auto choice = take(point, Choice::Kind::run);
    if (!choice) return 0;
    const auto found = std::find_if(candidates.begin(), candidates.end(),
                                    [&](const Candidate& each) { return each.task == choice->value; });
    if (found != candidates.end()) return static_cast<std::size_t>(found - candidates.begin());
    diverge(point, fmt::format("choice {} names a task that cannot run", to_string(*choice)));
    return 0;
  }

 private:
  std::optional<Choice> take(const Position& point, Choice::Kind kind) {
    const auto found = pending_.find(point.task);
    if (found == pending_.end()) return std::nullopt;
    std::deque<Choice>& own = found->second;
    for (; !own.empty() && own.front().count < point.count; own.pop_front()) {
      diverge(point, fmt::format("choice {} was never asked for", to_string(own.front())));
    }
    if (own.empty() || own.front().count != point.count || own.front().kind != kind) return std::nullopt;
    const Choice choice = own.front();
    own.pop_front();
    return choice;
  }

  void diverge(const Position& point, const std::string& why) const {
    if (!diverged_) return;
    diverged_(fmt::format("at scheduling point {} ({:.6f} s), {}", progress_.points(),
                          std::chrono::duration<double>(point.now).count(), why));
  }

  std::map<TaskId, std::deque<Choice>> pending_;
  Diverged diverged_;
  Progress progress_;
  std::uint64_t agreed_ = 0;
};

std::optional<Choice> parse_choice(std::string_view word) {
  const char* at = word.data();
  const char* const end = at + word.size();
  const auto number = [&](auto& value) {
    const auto [rest, error] = std::from_chars(at, end, value);
    at = rest;
    return error == std::errc{};
  };
  Choice choice;
  if (!number(choice.task) || at == end || *at++ != '.' || !number(choice.count) || at == end) return {};
  const char kind = *at++;
  if (std::string_view(">+=").find(kind) == std::string_view::npos) return {};
  choice.kind = static_cast<Choice::Kind>(kind);
  constexpr std::uint64_t largest = Duration(std::chrono::hours(24)).count();
  if (!number(choice.value) || at != end || choice.value > largest) return {};
  return choice;
}

}  // namespace

std::string to_string(const Choice& choice) {
  return fmt::format("{}.{}{}{}", choice.task, choice.count, static_cast<char>(choice.kind), choice.value);
}

std::string to_string(const std::vector<Choice>& choices) {
  std::string text;
  for (const Choice& choice : choices) text += (text.empty() ? "" : " ") + to_string(choice);
  return text;
}

std::vector<Choice> parse_choices(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  std::vector<Choice> choices;
  for (std::size_t start = text.find_first_not_of(spaces); start != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(spaces, start);
    const std::string_view word = text.substr(start, end - start);
    const std::optional<Choice> choice = parse_choice(word);
    if (!choice) {
      throw BadInput(fmt::format("\"{}\" is not a recorded choice such as 3.17>5", word.substr(0, 40)));
    }
    choices.push_back(*choice);
    start = text.find_first_not_of(spaces, end);
  }
  return choices;
}

std::unique_ptr<Strategy> recording(std::unique_ptr<Strategy> inner,
                                    std::function<void(const Choice&)> sink) {
  return std::make_unique<Recording>(std::move(inner), std::move(sink));
}

std::unique_ptr<Strategy> replaying(const std::vector<Choice>& choices, Diverged diverged) {
  return std::make_unique<Replaying>(choices, std::move(diverged));
}

}  // namespace verbstorm::sched
