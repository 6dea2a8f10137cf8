#pragma once

#include <map>

#include "fuzz/search/campaign.hpp"
#include "fuzz/search/repeat.hpp"

namespace verbstorm::fuzz {

// Sorts a campaign's failures by cause. The first of each is repeated, shrunk, saved and shown, and the rest
// are counted. A sweep saves them all.
class Discoveries {
 public:
  Discoveries(Pool& pool, const Plan& plan, Listener& listener, Results& results)
      : pool_(pool), plan_(plan), listener_(listener), results_(results) {}

  // `number` is the run's in the whole campaign, from 0.
  void take(Failing seen, std::uint64_t number);
  [[nodiscard]] bool any_repeated() const;

 private:
  Discovery* known(const std::string& cause);
  void save(Evidence& evidence, std::uint64_t number);

  Pool& pool_;
  const Plan& plan_;
  Listener& listener_;
  Results& results_;
  std::map<std::string, std::string> causes_;    // By identity_of().
  std::map<std::string, std::string> shown_as_;  // By cause: the name of the result that tells its story.
};

}  // namespace verbstorm::fuzz
