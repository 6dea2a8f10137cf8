#include "sim/targets/rtrs/run/bench_runtime.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <cstring>
#include <mutex>

#include "sim/interpose/pipeline.hpp"

namespace verbstorm::scenario {
namespace {

static_assert(static_cast<int>(Side::client) == static_cast<int>(rtrs::rt::Side::client) &&
              static_cast<int>(Side::server) == static_cast<int>(rtrs::rt::Side::server));

// A listener on the IPv6 wildcard may see IPv4 addresses in this form, so all are compared in it.
in6_addr mapped(in_addr address) {
  in6_addr result{};
  result.s6_addr[10] = result.s6_addr[11] = 0xff;
  std::memcpy(&result.s6_addr[12], &address, sizeof address);
  return result;
}

in6_addr parse(const std::string& text) {
  if (in_addr four{}; ::inet_pton(AF_INET, text.c_str(), &four) == 1) return mapped(four);
  in6_addr six{};
  ::inet_pton(AF_INET6, text.c_str(), &six);
  return six;
}

std::string describe(const rtrs::rt::Note& note, Label label) {
  const std::string path = label.path >= 0 ? fmt::format("path {} ", label.path) : "";
  if (note.what == rtrs::rt::Note::What::state) return fmt::format("{}{} -> {}", path, note.from, note.to);
  constexpr std::array words{"state",    "path failed",    "timed out",
                             "failover", "heartbeat lost", "handler threw"};
  const char* what = words.at(static_cast<std::size_t>(note.what));
  return note.from.empty() ? what : fmt::format("{}: {} {}", what, note.from, note.to);
}

}  // namespace

BenchRuntime::BenchRuntime(Stage& stage, HeapWatch& heap, int paths, bool watches_atomics)
    : Runtime(watches_atomics), stage_(stage), heap_(heap) {
  for (int path = 0; path < paths; ++path)
    servers_.push_back(parse(stage.network.address({path, Side::server})));
  rtrs::rt::set_runtime(this);
}

BenchRuntime::~BenchRuntime() {
  rtrs::rt::set_runtime(nullptr);
}

void* BenchRuntime::allocate(std::size_t size, std::size_t alignment) {
  if (stage_.pipeline.alloc() != 0) return nullptr;
  void* memory = rtrs::rt::standard_runtime().allocate(size, alignment);
  if (memory != nullptr) heap_.add(memory, size);
  return memory;
}

void BenchRuntime::release(void* memory) {
  heap_.remove(memory);
  rtrs::rt::standard_runtime().release(memory);
}

rtrs::rt::Label BenchRuntime::label() {
  const Label own = stage_.environment.label();
  return {static_cast<rtrs::rt::Side>(own.side), own.path};
}

int BenchRuntime::path_number(const sockaddr& /*client*/, const sockaddr& server) {
  if (server.sa_family != AF_INET && server.sa_family != AF_INET6) return -1;
  const in6_addr address = server.sa_family == AF_INET
                               ? mapped(reinterpret_cast<const sockaddr_in&>(server).sin_addr)
                               : reinterpret_cast<const sockaddr_in6&>(server).sin6_addr;
  for (std::size_t path = 0; path < servers_.size(); ++path) {
    if (std::memcmp(&address, &servers_[path], sizeof address) == 0) return static_cast<int>(path);
  }
  return -1;
}

bool BenchRuntime::denies_thread(const char* name, const void* caller) {
  return is_in_the_stack(caller) &&
         runs_out(stage_, RunOut::Resource::threads, std::string_view(name) == "completions");
}

bool BenchRuntime::denies_descriptor(const void* caller) {
  return is_in_the_stack(caller) && runs_out(stage_, RunOut::Resource::descriptors, true);
}

void BenchRuntime::record_pause(Duration length) {
  stage_.recorder.record(static_cast<std::uint64_t>(length.count()), [length] {
    const std::vector<Frame> frames = symbolise(capture_stack());
    const Frame* place = culprit(frames);
    return TraceLine{
        .kind = TraceKind::fault,
        .text = place != nullptr ? "at " + location(*place) : "in the bench",
        .remark = fmt::format("paused for {:.6g} s", std::chrono::duration<double>(length).count())};
  });
}

void BenchRuntime::note(const rtrs::rt::Note& note) {
  const Label own = stage_.environment.label();
  {
    const std::hash<std::string_view> hash;
    const std::lock_guard guard(stage_.environment);
    stage_.recorder.record(mix(static_cast<std::uint64_t>(note.what), hash(note.to)),
                           [&] { return TraceLine{TraceKind::note, describe(note, own)}; });
  }
  observe(stage_, note, own);
}

}  // namespace verbstorm::scenario
