#include "sim/targets/kernel/fault.hpp"

#include <gmock/gmock.h>

#include <set>

#include "sim/targets/kernel/points.hpp"
#include "sim/targets/kernel/search/vocabulary.hpp"

namespace verbstorm::kernel {
namespace {

std::string reprinted(std::string_view spec) try {
  return to_string(parse_fault(spec));
} catch (const BadInput& error) {
  return error.what();
}

TEST(KernelFault, PrintsAsItWasWritten) {
  for (const char* spec :
       {"at=rdma_resolve_route,nth=2,fail=ENETUNREACH",
        "at=alloc,module=rtrs_core,in=rtrs_iu_alloc,step=connect,nth=2..,fail=ENOMEM",
        "at=ibv_create_cq,side=client,path=1,hold=timeout",
        "at=any,since=fault,hold=rdma_destroy_id,hold.limit=5s", "at=ESTABLISHED,become=REJECTED,status=8",
        "at=completion,become=RETRY_EXC_ERR", "at=ADDR_RESOLVED,signal=true",
        "at=ib_post_send,raise=DEVICE_REMOVAL", "at=rdma_connect,network=loss,percent=50,for=10s"}) {
    EXPECT_EQ(reprinted(spec), spec);
  }
}

TEST(KernelFault, TakesOtherSpellings) {
  EXPECT_EQ(reprinted("AT=rdma_connect_locked, module=rtrs-client, fail=enomem"),
            "at=rdma_connect,module=rtrs_client,fail=ENOMEM");
  EXPECT_EQ(reprinted("at=RDMA_CM_EVENT_ADDR_RESOLVED,hold={until=Timeout}"),
            "at=ADDR_RESOLVED,hold=timeout");
  EXPECT_EQ(reprinted("at=ibv_alloc_pd,delay=1s"), "at=ib_alloc_pd,delay=1s");
  EXPECT_EQ(find_points("ibv_create_cq"),
            find_points("ib_alloc_cq") | find_points("ib_create_cq") | find_points("ib_cq_pool_get"));
}

TEST(KernelFault, WhatCannotHappenIsRefused) {
  const std::pair<const char*, const char*> cases[] = {
      {"at=ib_aloc_pd,fail=ENOMEM", "did you mean ib_alloc_pd"},
      {"at=rdma_destroy_id,fail=EIO", "no way to report"},
      {"at=any,fail=EIO", "name one"},
      {"at=ESTABLISHED,fail=EIO", "use become"},
      {"at=alloc,become=REJECTED", "alloc is not an event"},
      {"at=ESTABLISHED,become=DEVICE_REMOVAL", "use raise"},
      {"at=ESTABLISHED,drop", "cannot have"},
      {"at=alloc,raise=QP_FATAL", "QP_ERROR or DEVICE_REMOVAL"},
      {"at=alloc,signal=true,fail=ENOMEM", "one action"},
      {"at=alloc,hold=timeout,limit=1s", "takes no limit"},
      {"at=alloc,in=a b,fail=ENOMEM", "plain name"},
      {"at=alloc,at=alloc,fail=ENOMEM", "twice"},
      {"at=alloc", "no action"},
      {"fail=ENOMEM", "where"}};
  for (const auto& [spec, complaint] : cases)
    EXPECT_THAT(reprinted(spec), testing::HasSubstr(complaint)) << spec;
}

std::vector<Visit> a_connect() {
  const std::size_t resolved = std::size_t{VS_FIRST_EVENT} + RDMA_CM_EVENT_ADDR_RESOLVED;
  std::vector<Visit> visits{{resolved, "connect", "handler", 0, 1, true, true, true},
                            {VS_ib_alloc_pd, "connect", "make", 8, 1, true, true, true},
                            {VS_ib_post_send, "io", "send", 8, 1, false, true, false},
                            {VS_rdma_destroy_id, "disconnect", "close", 8, 1, true, false, false},
                            {VS_rdma_destroy_id, "end", "leave", 8, 1, true, false, false}};
  for (std::uint32_t site = 0; site < 100; ++site)
    visits.push_back({VS_alloc, "connect", "make", site, site + 1, true, true, false});
  return visits;
}

std::string text_of(const Faults& faults) {
  std::string text;
  for (const Fault& fault : faults) text += to_string(fault) + ' ';
  return text;
}

TEST(KernelVocabulary, ATourHasEverySortBeforeMostOfTheAllocations) {
  const Vocabulary vocabulary(a_connect());
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const std::vector<Faults> tour = vocabulary.tour(seed);
    std::set<std::string> all;
    for (const Faults& faults : tour) all.insert(text_of(faults));
    EXPECT_EQ(all.size(), tour.size());
    for (const Faults& late : std::span(tour).subspan(40)) EXPECT_EQ(late.front().at, "alloc") << seed;
    EXPECT_TRUE(all.contains("at=ib_alloc_pd,in=make,step=connect,hold=timeout "));
  }
}

TEST(KernelVocabulary, DrawsDependOnTheSeedAloneAndParseBack) {
  const Vocabulary vocabulary(a_connect());
  std::set<std::size_t> sizes;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random one(seed);
    Random other(seed);
    const Faults faults = vocabulary.draw(one);
    EXPECT_EQ(faults, vocabulary.draw(other));
    sizes.insert(faults.size());
    for (const Fault& fault : faults) {
      EXPECT_EQ(parse_fault(to_string(fault)), fault);
      EXPECT_NE(fault.step, "end");
    }
  }
  EXPECT_THAT(sizes, testing::ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace verbstorm::kernel
