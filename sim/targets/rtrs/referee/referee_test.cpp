#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sim/targets/rtrs/referee/consequences.hpp"
#include "sim/targets/rtrs/referee/data.hpp"
#include "sim/targets/rtrs/referee/excuses.hpp"
#include "sim/targets/rtrs/referee/links.hpp"
#include "sim/targets/rtrs/referee/rest.hpp"
#include "sim/targets/rtrs/referee/retries.hpp"
#include "sim/targets/rtrs/referee/setup.hpp"
#include "sim/targets/rtrs/referee/survival.hpp"
#include "sim/targets/rtrs/referee/transitions.hpp"
#include "sim/targets/rtrs/referee/waits.hpp"

namespace verbstorm::scenario {
namespace {

constexpr Label client_end{Side::client, 0};
constexpr Label server_end{Side::server, 0};
constexpr Transition comes_up{client_end, State::connecting, State::connected};
constexpr Transition goes_down{client_end, State::connected, State::reconnecting};

Clocks at(Time real, Duration held = {}) {
  return {real, real - held};
}

class RtrsCheck : public testing::Test {
 protected:
  // The kinds reported since the last look.
  std::string found() { return std::exchange(kinds_, {}); }

  Order submitted(bool trusted = true) {
    Order order{.size = 16, .write = 1};
    requests.submitting(order, trusted);
    return order;
  }
  void serve(const Order& order, int error = 0) {
    if (requests.running(order, order.size, true)) requests.answered(order.id, error);
  }

  const Report report = [this](std::string_view kind, const std::string&) { kinds_ += kind; };
  RequestCheck requests{report};

 private:
  std::string kinds_;
};

TEST_F(RtrsCheck, ARequestCompletesOnce) {
  const Order order = submitted();
  serve(order);
  EXPECT_TRUE(requests.completed(order.id, 0));
  requests.closed();
  EXPECT_EQ(found(), "");
  EXPECT_FALSE(requests.completed(order.id, 0));
  EXPECT_EQ(found(), "double-completion");
  requests.accepted(submitted().id);
  requests.closed();
  EXPECT_EQ(found(), "lost-request");
}

TEST_F(RtrsCheck, ARefusedRequestNeverRuns) {
  const Order late = submitted();
  requests.not_sent(late.id, ENOMEM);
  serve(late);
  EXPECT_EQ(found(), "unsent-request-ran");
  const Order early = submitted();
  serve(early);
  requests.not_sent(early.id, ENOMEM);
  EXPECT_EQ(found(), "unsent-request-ran");
}

TEST_F(RtrsCheck, OnlyFailoverRunsARequestTwiceOrLate) {
  const Order order = submitted();
  serve(order);
  requests.path_failed();
  serve(order);
  EXPECT_EQ(found(), "");
  serve(order);
  EXPECT_EQ(found(), "duplicate-request");
  requests.completed(order.id, 0);
  serve(order);
  EXPECT_EQ(found(), "late-request");

  const Order aborted = submitted();
  requests.path_failed();
  requests.completed(aborted.id, ECONNABORTED);
  serve(aborted);
  EXPECT_EQ(found(), "");
}

TEST_F(RtrsCheck, WithoutNumbersOnlyARequestThatMetAFailureMayStraggle) {
  RequestCheck plain(report, true);
  const auto runs_after_its_answer = [&](bool fails_over) {
    Order order{.size = 16, .write = 1};
    plain.submitting(order, true);
    if (fails_over) plain.path_failed();
    if (plain.running(order, order.size, true)) plain.answered(order.id, 0);
    EXPECT_EQ(plain.may_straggle(order.id), fails_over);
    plain.completed(order.id, 0);
    plain.running(order, order.size, true);
    return found();
  };
  EXPECT_EQ(runs_after_its_answer(true), "");
  EXPECT_EQ(runs_after_its_answer(false), "late-request");
}

TEST_F(RtrsCheck, TheServerSeesWhatWasSent) {
  const Order order = submitted();
  EXPECT_FALSE(requests.running(order, order.size + 1, true));
  EXPECT_EQ(found(), "forged-request");
  EXPECT_FALSE(requests.running({}, 0, false));
  EXPECT_EQ(found(), "forged-request");
}

TEST_F(RtrsCheck, TheClientHearsWhatTheServerAnswered) {
  const Order failed = submitted();
  serve(failed, EIO);
  requests.completed(failed.id, 0);
  EXPECT_EQ(found(), "unreported-failure");
  const Order served = submitted();
  serve(served);
  requests.completed(served.id, EIO);
  EXPECT_EQ(found(), "wrong-error");
  requests.completed(submitted(false).id, 0);
  EXPECT_EQ(found(), "");
}

TEST_F(RtrsCheck, AReadFindsTheLastWriteOrALaterOneThatFailed) {
  DataCheck data(report, true);
  const std::uint64_t offset = data.take_block(21);
  EXPECT_NE(data.take_block(21), offset);
  std::array<std::byte, 21> bytes{};
  const auto read_gives = [&](std::uint64_t content) {
    fill_pattern(bytes, offset, content);
    data.read({9, offset}, bytes);
    return found();
  };
  EXPECT_EQ(read_gives(0), "");
  data.written({1, offset}, true);
  data.written({2, offset}, false);
  data.written({3, offset}, true);
  data.written({4, offset}, false);
  EXPECT_EQ(read_gives(1), "wrong-data");
  EXPECT_EQ(read_gives(2), "wrong-data");
  EXPECT_EQ(read_gives(4), "");
  EXPECT_EQ(read_gives(3), "");
  bytes.back() ^= std::byte{1};
  data.arrived({3, offset}, bytes);
  EXPECT_EQ(found(), "wrong-data");
}

TEST_F(RtrsCheck, AnOlderWriteNeverLandsOnAnAcknowledgedOne) {
  DataCheck data(report, true);
  const std::uint64_t offset = data.take_block(8);
  data.written({1, offset}, false);
  data.written({2, offset}, false);
  for (const std::uint64_t id : {2U, 1U, 3U}) data.stored({id, offset});
  data.written({3, offset}, true);
  EXPECT_EQ(found(), "");
  data.stored({1, offset});
  EXPECT_EQ(found(), "wrong-data");

  data.written({4, offset}, false);
  for (const std::uint64_t id : {5U, 4U}) data.stored({id, offset});
  EXPECT_EQ(found(), "");
  data.written({5, offset}, true);
  EXPECT_EQ(found(), "wrong-data");
}

TEST_F(RtrsCheck, StatesChangeByTheTable) {
  EXPECT_NE(check_transition(client_end, "CONNECTED", "RECONNECTING", report), nullptr);
  EXPECT_EQ(found(), "");
  check_transition(server_end, "CONNECTED", "RECONNECTING", report);
  EXPECT_EQ(found(), "illegal-transition");
  check_transition(client_end, "CLOSING", "CONNECTED", report);
  EXPECT_EQ(found(), "illegal-transition");
}

TEST_F(RtrsCheck, LinkEventsTakeTurns) {
  LinkCheck links(report);
  links.client_event(0, false);
  links.client_event(0, true);
  links.server_event(&links, true);
  links.server_request(&links);
  EXPECT_EQ(found(), "");
  links.client_event(0, true);
  EXPECT_EQ(found(), "wrong-link-event");
  links.server_closed(0);
  EXPECT_EQ(found(), "wrong-link-event");
  links.server_request(&links);
  EXPECT_EQ(found(), "wrong-link-event");
}

TEST_F(RtrsCheck, ANameIsOneSessionsOnEachServer) {
  LinkCheck links(report);
  const int sessions[3]{};
  links.server_event(&sessions[0], true, 0, "a");
  links.server_event(&sessions[1], true, 1, "a");
  EXPECT_EQ(found(), "");
  links.server_event(&sessions[2], true, 0, "a");
  EXPECT_EQ(found(), "missed-refusal");
}

TEST_F(RtrsCheck, OneClientsFailoverExcusesNothingOfAnothers) {
  const Order order = submitted();
  serve(order);
  requests.path_failed(1);
  serve(order);
  EXPECT_EQ(found(), "duplicate-request");
}

TEST_F(RtrsCheck, AnExcuseEndsWithTheConnectionsThatWereStruck) {
  Excuses excuses;
  for (const int path : {0, 1}) excuses.new_life(path);
  excuses.swallow(only(0));
  EXPECT_EQ(excuses.lost_requests(), only(0));
  excuses.new_life(0);
  EXPECT_EQ(excuses.lost_requests(), 0U);

  excuses.set_lossy(only(1), true);
  excuses.new_life(1);
  excuses.set_lossy(only(1), false);
  EXPECT_EQ(excuses.lost_requests(), only(1));
  excuses.set_script(0, every_path);
  excuses.set_script(0, 0);
  excuses.new_life(1);
  EXPECT_EQ(excuses.scripted(), only(0));
  excuses.end_life(0);
  EXPECT_EQ(excuses.lost_requests(), 0U);
}

TEST_F(RtrsCheck, APathRetriesAfterItsDelayAndAsOftenAsItIsSetTo) {
  const ClientSettings settings{.reconnect_delay = 1s, .max_reconnect_attempts = 2};
  const auto after = [&](int tries, Duration pause, bool closes) {
    RetryCheck check(report, settings, 10ms);
    Time now{};
    for (const Transition& change : {comes_up, goes_down}) check.changed(change, false, at(now));
    for (; tries > 0; --tries) {
      check.changed({client_end, State::reconnecting, State::connecting}, false, at(now += pause));
      check.changed({client_end, State::connecting_err, State::reconnecting}, false, at(now));
    }
    if (closes) check.changed({client_end, State::reconnecting, State::closing}, false, at(now));
    return found();
  };
  EXPECT_EQ(after(2, 1s, true) + after(2, 1250ms, true), "");
  EXPECT_EQ(after(1, 1s, true), "wrong-retry");
  EXPECT_EQ(after(3, 1s, false), "wrong-retry");
  EXPECT_EQ(after(1, 999ms, false), "wrong-retry");
  EXPECT_EQ(after(1, 1300ms, false), "wrong-retry");
}

TEST_F(RtrsCheck, AReconnectInProgressHurriesAPathThatIsAddedAgain) {
  const ClientSettings settings{.reconnect_delay = 1s};
  const auto after = [&](int reconnects) {
    RetryCheck check(report, settings, 10ms);
    if (reconnects > 0) check.wished(RetryCheck::Wish::reconnect, only(0), reconnects);
    check.changed({client_end, State::closed, State::dead}, false, at(0s));
    check.changed({client_end, State::connecting, State::reconnecting}, false, at(0s));
    check.changed({client_end, State::reconnecting, State::connecting}, false, at(1ms));
    return found();
  };
  EXPECT_EQ(after(1), "");
  EXPECT_EQ(after(0), "wrong-retry");
}

TEST_F(RtrsCheck, AFailedPostTakesItsPathDownAtOnce) {
  const auto goes_down_at = [&](Op op, Time when) {
    ConsequenceCheck check(report, 10ms);
    if (check.is_vital(op, ENOMEM, client_end, 1)) check.failed(name(op), client_end, 1, at(1s));
    check.calling(Op::ibv_post_recv, client_end, 2);
    check.changed(goes_down, 1, at(when));
    return found();
  };
  EXPECT_EQ(goes_down_at(Op::ibv_post_send, 1s) + goes_down_at(Op::ibv_reg_mr, 5s), "");
  EXPECT_EQ(goes_down_at(Op::ibv_post_send, 5s), "unreported-failure");

  ConsequenceCheck check(report, 10ms);
  check.failed("an allocation", server_end, 1, at(1s));
  check.calling(Op::ibv_reg_mr, server_end, 1);
  EXPECT_EQ(found(), "unreported-failure");
  check.noted_error(2);
  check.calling(Op::rdma_disconnect, client_end, 2);
  EXPECT_EQ(found(), "wrong-error");
}

TEST_F(RtrsCheck, AFailedSetUpIsNoSuccess) {
  SetupCheck setup(report);
  const SetupCheck::Mark mark = setup.mark();
  setup.changed(comes_up);
  setup.succeeded("open", 0, mark);
  setup.returned(Op::ibv_create_cq, 1, ENOMEM);
  setup.calling(Op::rdma_accept, 2);
  setup.calling(Op::rdma_get_cm_event, 1);
  setup.calling(Op::rdma_accept, 1);
  EXPECT_EQ(found(), "");
  setup.succeeded("reconnect", 0, setup.mark());
  EXPECT_EQ(found(), "unreported-failure");
  setup.returned(Op::ibv_reg_mr_iova2, 1, ENOMEM);
  setup.calling(Op::rdma_accept, 1);
  EXPECT_EQ(found(), "unreported-failure");
}

TEST_F(RtrsCheck, AnAnsweredConnectDoesNotTimeOut) {
  ConnectTimeCheck check(report, 10ms);
  check.answered("ROUTE_RESOLVED", client_end, at(0s));
  check.calling(Op::rdma_connect, client_end);
  check.timed_out(client_end, at(2s));
  check.answered("ESTABLISHED", client_end, at(2s));
  check.timed_out(client_end, at(4s, 2s));
  EXPECT_EQ(found(), "");
  check.timed_out(client_end, at(4s));
  EXPECT_EQ(found(), "slow-connect");
}

TEST_F(RtrsCheck, FailoverAndCloseAreQuick) {
  FailoverTimeCheck check(report, 10ms);
  check.changed(goes_down, at(1s));
  check.failed_over(at(3s, 2s));
  check_close_time("close", 1s, 1s, report);
  EXPECT_EQ(found(), "");
  check.failed_over(at(1100ms));
  EXPECT_EQ(found(), "slow-failover");
  check_close_time("close", 2s, 1s, report);
  EXPECT_EQ(found(), "slow-close");
}

TEST_F(RtrsCheck, TheHeartbeatAllowsItsMisses) {
  HeartbeatCheck check(report, 10ms);
  check.configure(Side::client, 1s, 5);
  check.changed(comes_up, 1, at(0s));
  check.received(client_end, 2, at(1s));
  check.lost(client_end, at(7s));
  // This one comes too late to have been taken in.
  check.received(client_end, 2, at(7s));
  check.lost(client_end, at(7s));
  EXPECT_EQ(found(), "");
  check.lost(client_end, at(9s, 1s));
  EXPECT_EQ(found(), "early-heartbeat-loss");
}

TEST_F(RtrsCheck, AnOldServerPathsMessageIsNoSignOfLifeOnItsSuccessor) {
  HeartbeatCheck check(report, 10ms);
  check.configure(Side::server, 1s, 5);
  check.changed({server_end, State::connecting, State::connected}, 2, at(0s));
  check.received(server_end, 1, at(4s));
  check.lost(server_end, at(7s));
  EXPECT_EQ(found(), "");
  check.received(server_end, 2, at(4s));
  check.lost(server_end, at(7s));
  EXPECT_EQ(found(), "early-heartbeat-loss");
}

TEST_F(RtrsCheck, APathGoesDownOnlyForACause) {
  DisconnectCheck check(report, 10ms);
  check.tolerate(1s);
  const auto lives = [&](Clocks from, Clocks until, PathSet disturbed) {
    check.connecting(client_end, from);
    check.changed(comes_up, from);
    check.begin_cause(disturbed);
    check.end_cause(disturbed, from);
    check.changed(goes_down, until);
    return found();
  };
  EXPECT_EQ(lives(at(0s), at(5s), only(0)), "");
  EXPECT_EQ(lives(at(10s), at(15s), only(1)), "needless-disconnect");
  EXPECT_EQ(lives(at(20s), at(25s, 2s), 0), "");
}

TEST_F(RtrsCheck, ASlowHandshakeExcusesOnlyADisconnectThatFollowsAtOnce) {
  DisconnectCheck check(report, 10ms);
  check.tolerate(1s);
  const auto lives = [&](Time began, Time came_up, Time went_down) {
    check.connecting(client_end, at(began));
    check.changed(comes_up, at(came_up));
    check.changed(goes_down, at(went_down));
    return found();
  };
  EXPECT_EQ(lives(0s, 2s, 2001ms), "");
  EXPECT_EQ(lives(10s, 12s, 13s), "needless-disconnect");
  EXPECT_EQ(lives(20s, 20001ms, 20002ms), "needless-disconnect");
}

class StillClient final : public ClientDriver {
 public:
  void close() override {}
  int control(PathControl::Verb /*verb*/, int /*path*/) override { return 0; }
  void set_policy(Policy /*policy*/) override {}
  std::vector<PathView> paths() override { return {{.inflight = inflight}}; }
  std::unique_ptr<Channel> channel(const Io& /*io*/, std::span<std::byte> /*memory*/) override {
    return nullptr;
  }
  std::size_t missing_permits() override { return missing; }
  std::uint64_t inflight = 0;
  std::size_t missing = 0;
};

class ClingingServer final : public ServerDriver {
 public:
  void close() override {}
  std::vector<PathView> paths() override { return {PathView{.inflight = inflight}}; }

  std::uint64_t inflight = 0;
};

TEST_F(RtrsCheck, CountersComeToRest) {
  const Await once = [](const std::function<bool()>& condition) { return condition(); };
  StillClient client;
  check_client_at_rest(client, once, report);
  EXPECT_EQ(found(), "");
  client.missing = 1;
  check_client_at_rest(client, once, report);
  EXPECT_EQ(found(), "counter-not-at-rest");
  client.missing = 0;
  client.inflight = 1;
  check_client_at_rest(client, once, report);
  EXPECT_EQ(found(), "counter-not-at-rest");
  ClingingServer server;
  check_server_is_idle(server, once, report);
  EXPECT_EQ(found(), "");
  server.inflight = 1;
  check_server_is_idle(server, once, report);
  EXPECT_EQ(found(), "counter-not-at-rest");
  check_server_at_rest(server, once, report);
  EXPECT_EQ(found(), "counter-not-at-rest");
}

}  // namespace
}  // namespace verbstorm::scenario
