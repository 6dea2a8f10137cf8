// The model as a RapidCheck state test. Each command tells the model what it does, and adds a step that
// expects what the model predicts. The steps are then played against the real client and server, under the
// judge.
#include "sim/targets/rtrs/rnbd/model.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/state.h>

#include <algorithm>

#include "sim/targets/rtrs/run/run.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario::rnbd {
namespace {

constexpr int clients = 3;

struct State {
  State() { model.server_started({}); }

  // The errno. The session is kept if it is 0.
  int open(const Open& step) {
    const Model::Session session = model.opening(step.client, step.device, step.access);
    const int error = model.open_error(session).value();
    error == 0 ? model.opened(session) : model.closed(session);
    if (error == 0) sessions[step.client] = {session, step};
    return error;
  }
  void close(int client) {
    model.closing(sessions.at(client).number);
    model.closed(sessions.at(client).number);
    sessions.erase(client);
  }
  [[nodiscard]] int file_of(int client) const { return model.file_of(sessions.at(client).number); }

  struct Session {
    Model::Session number = 0;
    Open step;
  };
  Model model;
  std::map<int, Session> sessions;  // By client.
  bool lost_data[file_count]{};
  Content writes = 0;
};

// A command whose steps follow from the state before it.
struct Action : rc::state::Command<State, Steps> {
  virtual Steps take(State& state) const = 0;

  void apply(State& state) const override { take(state); }
  void run(const State& before, Steps& steps) const override {
    State state = before;
    std::ranges::copy(take(state), std::back_inserter(steps));
  }

  int client = *rc::gen::resize(100, rc::gen::inRange(0, clients));
};

struct OnOpenDevice : Action {
  void checkPreconditions(const State& state) const override { RC_PRE(state.sessions.contains(client)); }
};

struct OpenDevice : Action {
  void checkPreconditions(const State& state) const override { RC_PRE(!state.sessions.contains(client)); }
  Steps take(State& state) const override {
    Open step{.client = client, .device = device, .access = access};
    step.error = state.open(step);
    return {{step}};
  }

  std::string device = *rc::gen::weightedOneOf<std::string>(
      {{4, rc::gen::element<std::string>("small", "/small", "alias", "disk7")},
       {1, rc::gen::element<std::string>("missing", "folder", "pipe", "escape", "folder/../small", "/")}});
  Access access = *rc::gen::element(Access::read_write, Access::migration, Access::read_only);
};

struct CloseDevice : OnOpenDevice {
  Steps take(State& state) const override {
    state.close(client);
    return {{Close{client}}};
  }
};

// To the server that is a close and an open, which a second writer may stand in the way of.
struct Reconnect : OnOpenDevice {
  Steps take(State& state) const override {
    const Open step = state.sessions.at(client).step;
    state.close(client);
    if (state.open(step) == 0) return {{PathControl{.path = client}}};
    return {{PathControl{.path = client, .error = EPERM}}, {Close{client}}};
  }
};

struct Transfer : OnOpenDevice {
  Steps take(State& state) const override {
    const bool writes = operation == Io::Mix::write || operation == Io::Mix::durable_write;
    const rnbd::Command command{operation, offset, size, writes ? ++state.writes : 0};
    const rnbd::Model::Session session = state.sessions.at(client).number;
    const bool syncs = operation == Io::Mix::flush || operation == Io::Mix::durable_write;
    const bool refused = state.model.command_error(session, command).value() != 0;
    const bool fails = refused || (syncs && state.lost_data[state.file_of(client)]);
    if (!refused) state.model.end(session, command, state.model.begin(session, command), !fails);
    return {{Io{.size = size,
                .mix = operation,
                .errors = fails ? Io::Errors::all : Io::Errors::none,
                .client = client,
                .at = offset}}};
  }

  Io::Mix operation = *rc::gen::element(Io::Mix::read, Io::Mix::write, Io::Mix::durable_write, Io::Mix::flush,
                                        Io::Mix::discard, Io::Mix::write_zeroes);
  std::uint32_t offset = *rc::gen::element(0U, 0U, 512U, 3584U, 4096U, 4608U, 100U);
  std::uint32_t size = *rc::gen::element(512U, 512U, 1024U, 4096U, 4608U, 0U, 100U);
};

struct LoseData : OnOpenDevice {
  Steps take(State& state) const override {
    state.lost_data[state.file_of(client)] = true;
    return {{Disk{.call = Disk::Call::sync, .fail = EIO}},
            {Io{.mix = Io::Mix::flush, .errors = Io::Errors::all, .client = client}},
            {Disk{}}};
  }
};

struct RestartServer : Action {
  Steps take(State& state) const override {
    Steps steps;
    while (!state.sessions.empty()) {
      steps.push_back({Close{state.sessions.begin()->first}});
      state.close(state.sessions.begin()->first);
    }
    const ServerSettings settings{.read_only = client == 2, .in_memory = client == 1};
    state.model.server_started(settings);
    std::ranges::fill(state.lost_data, false);
    steps.push_back({StartServer{settings}});
    return steps;
  }
};

TEST(RnbdModel, PredictsWhatTheClientAndServerDo) {
  ::setenv("RC_PARAMS", "seed=1 max_success=200 max_size=60", 0);
  std::size_t steps = 0;
  EXPECT_TRUE(rc::check([&steps] {
    Scenario scenario{.name = "state-test", .service = Service::rnbd, .clients = clients};
    rc::state::check(
        State{}, scenario.steps,
        rc::state::gen::execOneOfWithArgs<OpenDevice, OpenDevice, OpenDevice, Transfer, Transfer, Transfer,
                                          Transfer, Transfer, Transfer, Transfer, Transfer, CloseDevice,
                                          Reconnect, LoseData, RestartServer>());
    const RunResult result =
        run_isolated(scenario, {.seed = *rc::gen::noShrink(rc::gen::arbitrary<std::uint32_t>())}).result;
    steps += scenario.steps.size();
    const Finding* error = first_error(result);
    if (result.verdict != Verdict::pass)
      RC_FAIL((error != nullptr ? error->message : result.reason) + "\n" + to_yaml(scenario));
  }));
  EXPECT_GT(steps, 1000U);
}

class Sector : public testing::Test {
 protected:
  Model::Session open(int client, Access access) { return model.opening(client, "small", access); }
  void write(Model::Session session, Content content, bool succeeds) {
    const Command command{Io::Mix::write, 0, sector_size, content};
    model.end(session, command, model.begin(session, command), succeeds);
  }
  std::string may_hold() {
    const Model::Moment now = model.begin(0, {Io::Mix::flush});
    model.end(0, {Io::Mix::flush}, now, true);
    std::string contents;
    for (Content content = 0; content < 10; ++content)
      contents += model.may_hold(small_file, 0, content, now) ? std::to_string(content) : "";
    return contents;
  }

  Model model;
};

TEST_F(Sector, HoldsTheLastWriteOrALaterOneThatFailed) {
  const Model::Session writer = open(0, Access::read_write);
  EXPECT_EQ(may_hold(), "0");
  write(writer, 1, true);
  write(writer, 2, false);
  EXPECT_EQ(may_hold(), "12");
  write(open(1, Access::read_write), 3, true);
  EXPECT_EQ(may_hold(), "3");
}

TEST(RnbdModel, ALengthIsInDoubtOnceAnyServerHasHadTooLittleRoom) {
  Model model;
  const Command read{Io::Mix::read, 0, 12288};
  model.server_started({.chunk_size = 16384});
  EXPECT_FALSE(model.may_be_too_long(read));
  model.server_started({.chunk_size = 8192});
  model.server_started({.chunk_size = 16384});
  EXPECT_TRUE(model.may_be_too_long(read));
  EXPECT_FALSE(model.may_be_too_long({Io::Mix::discard, 0, 12288}));
}

TEST_F(Sector, HoldsEitherOfTwoWritesThatOverlap) {
  const Model::Session writer = open(0, Access::read_write);
  const Command slow{Io::Mix::write, 0, sector_size, 1};
  const Model::Moment began = model.begin(writer, slow);
  write(writer, 2, true);
  model.end(writer, slow, began, true);
  EXPECT_EQ(may_hold(), "12");
}

TEST_F(Sector, UnderMigrationOnlyItsOwnClientOvertakesAFailedWrite) {
  const Model::Session first = open(0, Access::read_write);
  write(first, 1, false);
  write(open(1, Access::migration), 2, true);
  EXPECT_EQ(may_hold(), "12");
  write(first, 3, true);
  EXPECT_EQ(may_hold(), "3");
}

}  // namespace
}  // namespace verbstorm::scenario::rnbd
