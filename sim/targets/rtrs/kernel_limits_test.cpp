#include <gmock/gmock.h>

#include "sim/core/failure.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario {
namespace {

std::string refusal_of(const std::string& text) {
  try {
    parse_scenario(text, "k.yaml");
  } catch (const BadInput& error) {
    return error.what();
  }
  return "accepted";
}

TEST(KernelPeers, WhatTheKernelCannotDoIsRefusedWithItsPlace) {
  const std::string client = "client: {implementation: kernel}\n";
  const std::string server = "server: {implementation: kernel}\n";
  const std::pair<std::string, std::string> cases[] = {
      {"steps: [open]\nclient: {implementation: kernel, heartbeat_interval: 1s}",
       "k.yaml:2:54: the kernel does not let heartbeat_interval be set"},
      {"steps: [open]\nserver: {implementation: kernel, handshake_timeout: 1s}",
       "remove 'handshake_timeout'"},
      {"steps: [open]\nclient: {implementation: kernel, paths: 7}", "at most 6 paths"},
      {client + "faults: [{at: ibv_create_cq, side: client, fail: ENOMEM}]\nsteps: [open]", "accepted"},
      {client + "faults: [{at: ibv_query_port, side: client, fail: EIO}]\nsteps: [open]",
       "no fault point in the kernel"},
      {client + "steps: [inject: {at: ESTABLISHED, side: client, drop: true}]",
       "cannot have a fault with drop"},
      {client + "steps: [inject: {at: ESTABLISHED, side: client, raise: DEVICE_REMOVAL}]", "remove_device"},
      {client + "faults: [{at: ibv_create_cq, side: server, fail: ENOMEM}]\nsteps: [open]", "accepted"},
      {server + "steps: [io: {size: 100}]", "multiple of 512"},
      {server + "steps: [repeat: {times: 2, steps: [io: {segments: 2}]}]", "'segments'"},
      {server + "steps: [start_server: {heartbeat_misses: 1}]", "heartbeat_misses"},
      {server + "steps: [start_server: {queue_depth: 8}]", "accepted"},
      {"steps: [start_server: {implementation: kernel}]", "cannot change"},
  };
  for (const auto& [text, expected] : cases)
    EXPECT_THAT(refusal_of(text), testing::HasSubstr(expected)) << text;
}

TEST(KernelPeers, TheyHaveTheKernelsTimersAndRunOnlyOnRxe) {
  const Scenario scenario = parse_scenario("client: {implementation: kernel}\nsteps: [open]", "k.yaml");
  EXPECT_EQ(scenario.client.heartbeat_interval, 5s);
  EXPECT_EQ(parse_scenario(to_yaml(scenario), "k.yaml"), scenario);
  EXPECT_FALSE(why_skipped(scenario, Backend::rxe, ""));
  EXPECT_TRUE(why_skipped(scenario, Backend::siw, ""));
  EXPECT_TRUE(why_skipped(scenario, Backend::sim, "rxe"));
}

}  // namespace
}  // namespace verbstorm::scenario
