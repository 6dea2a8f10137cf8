#include "fuzz/generator.hpp"

#include <rapidcheck/Gen.h>
#include <rapidcheck/seq/Create.h>
#include <rapidcheck/shrinkable/Create.h>

#include "fuzz/draw_scenario.hpp"
#include "fuzz/simplify.hpp"

namespace verbstorm::fuzz {

using scenario::Scenario;

rc::Gen<Scenario> scenarios() {
  return [](const rc::Random& random, int /*size*/) {
    Dice dice(random);
    return rc::shrinkable::shrinkRecur(
        draw_scenario(dice), [](const Scenario& each) { return rc::seq::fromContainer(simpler(each)); });
  };
}

Scenario generate(std::uint64_t seed) {
  return scenarios()(rc::Random(seed)).value();
}

}  // namespace verbstorm::fuzz
