#include "sim/targets/rtrs/search/generator.hpp"

#include <rapidcheck/Gen.h>
#include <rapidcheck/seq/Create.h>
#include <rapidcheck/shrinkable/Create.h>

#include "sim/targets/rtrs/search/draw_scenario.hpp"
#include "sim/targets/rtrs/search/simplify.hpp"

namespace verbstorm::scenario {

rc::Gen<Scenario> scenarios() {
  return [](const rc::Random& random, int /*size*/) {
    run::Dice dice(random);
    return rc::shrinkable::shrinkRecur(
        draw_scenario(dice), [](const Scenario& each) { return rc::seq::fromContainer(simpler(each)); });
  };
}

Scenario generate(std::uint64_t seed) {
  return scenarios()(rc::Random(seed)).value();
}

}  // namespace verbstorm::scenario
