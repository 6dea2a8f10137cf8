#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sim/faults/names.hpp"
#include "sim/faults/triggers.hpp"

namespace verbstorm::faults {
namespace {

using namespace std::chrono_literals;

TEST(Fault, ReadsEveryKey) {
  const Fault expected{
      Point::call(Op::ibv_post_send), Side::server, 1, "rping[2]", {2, Range::endless}, Fail{ENOMEM, 3}};
  EXPECT_EQ(parse_fault("at=ibv_post_send, side=server,path=1,process=rping[2],nth=2..,fail=ENOMEM,posted=3"),
            expected);
}

TEST(Fault, NamesGoInAnyCaseWithOrWithoutTheirPrefix) {
  EXPECT_EQ(parse_fault("at=rdma_cm_event_Established,become=RDMA_CM_EVENT_REJECTED,status=8"),
            parse_fault("at=ESTABLISHED,become=rejected,status=8"));
  EXPECT_EQ(parse_fault("at=Completion,become=IBV_WC_RETRY_EXC_ERR").action,
            Action(BecomeStatus{IBV_WC_RETRY_EXC_ERR}));
  EXPECT_EQ(parse_fault("at=ibv_reg_mr_iova2,fail=enomem").at, Point::call(Op::ibv_reg_mr));
}

TEST(Fault, KeysGoInAnyCase) {
  EXPECT_EQ(parse_fault("At=ibv_create_cq,NTH=2,Hold={Until: ibv_dealloc_pd, Limit: 3s}"),
            parse_fault("at=ibv_create_cq,nth=2,hold=ibv_dealloc_pd,limit=3s"));
  EXPECT_EQ(parse_fault("at=DISCONNECTED,Drop").action, Action(Drop{}));
  EXPECT_THROW(parse_fault("at=alloc,AT=alloc,fail=ENOMEM"), BadFault);
}

TEST(Fault, AHoldCanBeWrittenThreeWays) {
  const Action hold = Hold{Point::call(Op::ibv_dealloc_pd), 3s};
  for (const std::string action : {"hold=ibv_dealloc_pd,limit=3s", "hold.until=ibv_dealloc_pd,hold.limit=3s",
                                   "hold={until: ibv_dealloc_pd, limit: 3s}"}) {
    EXPECT_EQ(parse_fault("at=ibv_create_cq," + action).action, hold) << action;
  }
}

TEST(Fault, TheWholeCatalogueIsValidAndPrintsBack) {
  std::size_t count = 0;
  for (const Point point : all_points()) {
    std::vector<Action> actions = plausible_actions(point);
    actions.insert(actions.end(), {Delay{1500us}, DelayAfter{2s}, Hold{point, 1ms}, Hold{point}});
    if (!event_replacements(point).empty())
      actions.emplace_back(BecomeEvent{event_replacements(point)[0], -ENODEV});
    for (const Action& action : actions) {
      const Fault fault{point, Side::client, 0, "server -p 1", {2, 4}, action};
      ASSERT_EQ(parse_fault(to_string(fault)), fault) << to_string(fault);
      ASSERT_EQ(parse_fault(to_fields(fault)), fault) << to_string(fault);
      ++count;
    }
  }
  EXPECT_GT(count, 1000U);
}

TEST(Fault, FaultsFromOutsidePrintBack) {
  using namespace std::chrono_literals;
  const std::vector<std::pair<std::string, Action>> cases = {
      {"network=down", Outage{}},
      {"at=ESTABLISHED,Network=Down,for=100ms,times=5", Outage{.length = 100ms, .times = 5}},
      {"at=any,nth=3,network=loss,percent=30%,after=2s",
       Outage{.kind = Outage::Kind::loss, .percent = 30, .after = 2s}},
      {"at=rdma_connect,since=fault,network=no_route", Outage{Outage::Kind::no_route}},
      {"at=rdma_accept,crash", Crash{}},
      {"crash=silent,after=1s", Crash{true, 1s}}};
  for (const auto& [spec, action] : cases) {
    const Fault fault = parse_fault(spec);
    EXPECT_EQ(fault.action, action) << spec;
    EXPECT_EQ(parse_fault(to_string(fault)), fault) << spec;
    EXPECT_THROW(require_no_program(fault), BadFault) << spec;
  }
}

TEST(Fault, AMistakeNamesItsKeyAndTheFix) {
  const std::tuple<const char*, const char*, const char*> mistakes[] = {
      {"at=ibv_create_cp,fail=ENOMEM", "at", "did you mean ibv_create_"},
      {"at=ibv_create_cq,fial=ENOMEM", "fial", "did you mean fail?"},
      {"at=ibv_create_cq,fail=ENOMEMORY", "fail", "ENOMEM"},
      {"at=ibv_create_cq,fail=", "fail", "needs a value"},
      {"at=ibv_create_cq", "", "no action"},
      {"fail=ENOMEM", "", "does not say where"},
      {"ibv_create_cq", "ibv_create_cq", "key=value"},
      {"at=alloc,at=alloc,fail=ENOMEM", "at", "twice"},
      {"at=alloc,fail=ENOMEM,delay=1s", "delay", "two faults"},
      {"network=flap", "network", "times=5"},
      {"network=down,times=3", "times", "add for"},
      {"network=down,percent=30", "percent", "network=loss"},
      {"at=alloc,fail=ENOMEM,for=1s", "for", "go with network"},
      {"crash=maybe", "crash", "true or silent"},
      {"at=start,delay=1s", "at", "at=any"},
      {"at=any,fail=ENOMEM", "fail", "name one"},
      {"at=alloc,nth=0,fail=ENOMEM", "nth", "from 1"},
      {"at=alloc,nth=4..2,fail=ENOMEM", "nth", "2..4"},
      {"at=alloc,nth=two,fail=ENOMEM", "nth", "2..4"},
      {"at=alloc,side=clinet,fail=ENOMEM", "side", "client"},
      {"at=alloc,limit=1s", "limit", "until"},
      {"at=alloc,fail=ENOMEM,posted=1", "posted", "ibv_post_send"},
      {"at=rdma_destroy_qp,fail=EBUSY", "fail", "no way to report"},
      {"at=ESTABLISHED,fail=ENOMEM", "fail", "use become"},
      {"at=rdma_connect,become=REJECTED", "become", "use fail"},
      {"at=ADDR_RESOLVED,become=REJECTED", "become", "it can become ADDR_ERROR"},
      {"at=receive_completion,become=RETRY_EXC_ERR", "become", "LOC_LEN_ERR"},
      {"at=completion,become=QP_FATAL", "become", "use raise"},
      {"at=completion,drop=true", "drop", "only a CM event"},
      {"at=ibv_alloc_pd,raise=QP_ERROR", "raise", "no id or QP"},
      {"at=completion,raise=REJECTED", "raise", "use become"},
  };
  for (const auto& [spec, key, advice] : mistakes) {
    try {
      parse_fault(spec);
      ADD_FAILURE() << spec << " was accepted";
    } catch (const BadFault& error) {
      EXPECT_EQ(error.key(), key) << spec;
      EXPECT_THAT(error.what(), testing::HasSubstr(advice)) << spec;
    }
  }
}

TEST(Triggers, EachSweepFaultFiresAtTheVisitThatItWasMadeFrom) {
  const Point point = Point::alloc();
  const std::vector<Label> labels = {{Side::server, 0}, {Side::server, -1}, {Side::client, 0}, {},
                                     {Side::server, 0}, {Side::server, -1}};
  Triggers clean(10);
  for (const Label label : labels) {
    Visit visit{.at = point, .label = label};
    clean.visit(visit);
  }
  const std::vector<Fault> faults = sweep_faults(clean.visits());
  ASSERT_EQ(faults.size(), labels.size());
  for (std::size_t chosen = 0; chosen < faults.size(); ++chosen) {
    Triggers triggers(0);
    triggers.arm(faults[chosen]);
    for (std::size_t visit = 0; visit < labels.size(); ++visit) {
      EXPECT_EQ(triggers.match(point, labels[visit], [](const Action&) { return true; }).size(),
                visit == chosen ? 1U : 0U);
    }
  }
}

}  // namespace
}  // namespace verbstorm::faults
