#pragma once

#include <rapidcheck/Random.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <vector>

namespace verbstorm::run {

// Small draws from RapidCheck's generator. Its combinators would build a shrink tree for each of a
// scenario's hundred draws, which costs more than running the scenario.
class Dice {
 public:
  explicit Dice(const rc::Random& random) : random_(random) {}

  // From 0 to bound - 1.
  int below(int bound) { return static_cast<int>(random_.next() % static_cast<std::uint64_t>(bound)); }
  int between(int lowest, int highest) { return lowest + below(highest - lowest + 1); }
  bool one_in(int odds) { return below(odds) == 0; }
  // From 1 to `highest`, each a third less likely than the one before.
  int small(int highest) {
    int value = 1;
    while (value < highest && !one_in(3)) ++value;
    return value;
  }

  template <typename Range>
  auto among(const Range& values) {
    return std::data(values)[below(static_cast<int>(std::size(values)))];
  }
  template <typename Value>
  Value among(std::initializer_list<Value> values) {
    return among<std::initializer_list<Value>>(values);
  }

 private:
  rc::Random random_;
};

// Swarm testing (Groce, Zhang, Eide, Chen and Regehr, ISSTA 2012). One run's liking for each of several
// kinds: about half are switched off and the rest skewed, since a run that has everything in it has too
// little of anything.
class Swarm {
 public:
  // `usual` holds each kind's weight in an average run.
  Swarm(Dice& dice, std::initializer_list<int> usual) {
    while (total_ == 0) {
      weights_.clear();
      for (const int weight : usual) {
        weights_.push_back(dice.one_in(2) ? 0 : weight * dice.among({1, 1, 2, 4}));
        total_ += weights_.back();
      }
    }
  }

  std::size_t draw(Dice& dice) const {
    std::size_t kind = 0;
    for (int left = dice.below(total_); left >= weights_[kind]; ++kind) left -= weights_[kind];
    return kind;
  }

 private:
  std::vector<int> weights_;
  int total_ = 0;
};

}  // namespace verbstorm::run
