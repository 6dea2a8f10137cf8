#include <gmock/gmock.h>

#include "sim/core/files.hpp"
#include "sim/targets/kernel/search/case_file.hpp"
#include "sim/targets/kernel/search/definition.hpp"

namespace verbstorm::kernel {
namespace {

using testing::ElementsAre;

void expect_every_key(const Case& one) {
  const Definition& target = one.target;
  EXPECT_THAT(one.steps, ElementsAre("connect", "reconnect"));
  EXPECT_EQ(to_string(one.faults.at(0)), "at=ib_cq_pool_get,in=create_cq,step=reconnect,hold=timeout");
  EXPECT_EQ(one.time_scale, 5);
  EXPECT_EQ(one.kernel, "linux");
  EXPECT_EQ(one.changes, (Changes{"some-defect", {"one.patch"}, {"two.ko"}}));
  EXPECT_THAT(target.module_names(), ElementsAre("my_core", "my_client"));
  EXPECT_EQ(std::tuple(target.name, target.backend, target.paths, target.heals_itself),
            std::tuple("mine", Backend::siw, 2, true));
  EXPECT_THAT(target.states, ElementsAre("/sys/class/mine/*/state"));
  EXPECT_EQ(target.setup + target.start + target.stop + target.connect + target.io + target.reconnect +
                target.disconnect + target.is_up,
            "abcd\ne\nfghi");
}

TEST(KernelFiles, Version1OpensWholeAndIsSavedWhole) {
  const Case one =
      parse_case(read_file(VERBSTORM_SOURCE_DIR "/sim/targets/kernel/tests/version1/finding.yaml"), "f")
          .value_or(Case{});
  expect_every_key(one);
  expect_every_key(parse_case(to_yaml(one), "f").value_or(Case{}));
  EXPECT_FALSE(parse_case("steps: [open]", "f"));
}

TEST(KernelFiles, TheTargetsThatShipSurviveASave) {
  EXPECT_THAT(target_names(), ElementsAre("nvme", "rnbd", "smb-direct"));
  for (const std::string& name : target_names()) {
    const Definition target = load_definition(name);
    const Definition again = parse_case(to_yaml({.target = target}), "f").value_or(Case{}).target;
    EXPECT_EQ(again.name, name);
    EXPECT_EQ(again.setup + again.connect + again.reconnect + again.is_up,
              target.setup + target.connect + target.reconnect + target.is_up);
  }
}

TEST(KernelFiles, AWrongTargetIsRefusedWithItsPlace) {
  const std::string commands = "connect: a\nio: b\nreconnect: c\ndisconnect: d\n";
  const std::pair<std::string, const char*> cases[] = {
      {commands + "modules: [m]", "is_up"},
      {commands + "is_up: ' '\nmodules: [m]", "t.yaml:5:8: a shell command"},
      {commands + "is_up: e\nmodules: []", "name the modules"},
      {commands + "is_up: e\nmodules: [./m.ko]", "--module"},
      {commands + "is_up: e\nmodules: [m]\nbackend: sim", "unknown value"},
      {"version: 2\nnew_key: 1", "version"}};
  for (const auto& [text, complaint] : cases) {
    EXPECT_THAT([&given = text] { parse_definition(given, "t.yaml"); },
                testing::ThrowsMessage<BadInput>(testing::HasSubstr(complaint)))
        << text;
  }
}

TEST(KernelFiles, StepsMustMakeSense) {
  EXPECT_THAT(parse_steps("Connect, io,disconnect,connect"),
              ElementsAre("connect", "io", "disconnect", "connect"));
  for (const char* steps : {"", "io", "connect,connect", "connect,disconnect,io", "connect,open"})
    EXPECT_THROW(parse_steps(steps), BadInput) << steps;
}

}  // namespace
}  // namespace verbstorm::kernel
