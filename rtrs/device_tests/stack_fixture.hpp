#pragma once

#include <gtest/gtest.h>

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <future>
#include <thread>

#include <rtrs/client.hpp>
#include <rtrs/server.hpp>

#define ASSERT_OK(expression)                            \
  do {                                                   \
    const auto& outcome_ = (expression);                 \
    ASSERT_TRUE(outcome_) << outcome_.error().message(); \
  } while (false)

namespace rtrs::tests {

using namespace std::chrono_literals;
using Bytes = std::vector<std::byte>;

// For what must happen. The machine may be emulated and busy.
inline constexpr auto patience = 60s;

template <typename Predicate>
bool eventually(Predicate holds) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

inline Bytes pattern(std::size_t size, std::size_t seed) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i * 31 + (i >> 8) + seed * 7 + 1);
  return bytes;
}

// Waits for a request. -1 if it never completes.
inline int outcome(std::future<int> future) {
  return future.wait_for(patience) == std::future_status::ready ? future.get() : -1;
}

// A server that keeps a block for each 64-bit header, and a client of it, on the standard runtime.
//
// The environment names two local addresses of one RDMA device, and one for IPv6.
class Stack : public testing::Test {
 protected:
  static Address address(const char* variable = "RTRS_TEST_ADDRESS") {
    const char* text = std::getenv(variable);
    if (text == nullptr) throw std::runtime_error(std::string(variable) + " is not set");
    return Address::parse(std::string("ip:") + text).value();
  }
  static PathAddress first_path() { return {address(), address()}; }
  static PathAddress second_path() { return {address("RTRS_TEST_ADDRESS_2"), address()}; }

  Stack() {
    // TCP keeps a port for a while after siw has used it.
    static auto next_port = static_cast<std::uint16_t>(2000 + getpid() % 200 * 100);
    server_options.port = client_options.port = next_port++;
    server_options.on_request = [this](Request request) { receive(std::move(request)); };
  }
  ~Stack() override {
    hold(false);
    held_.clear();
    client.reset();
    server.reset();
  }

  void start_server() {
    server.reset();
    auto opened = Server::open(server_options);
    ASSERT_OK(opened);
    server = std::move(*opened);
  }
  void start() {
    ASSERT_NO_FATAL_FAILURE(start_server());
    auto opened = Client::open(client_options);
    ASSERT_OK(opened);
    client = std::move(*opened);
  }

  template <typename Segment>
  std::future<int> submit(std::uint64_t block, const std::vector<Segment>& data, Lane lane = Lane::io()) {
    const auto promise = std::make_shared<std::promise<int>>();
    const Completion done = [promise](int error) { promise->set_value(error); };
    const auto header = std::as_bytes(std::span(&block, 1));
    const auto submitted = client->get_permit(lane).and_then([&](const Permit& permit) {
      if constexpr (std::is_same_v<Segment, WriteSegment>) {
        return client->write(permit, header, data, done);
      } else {
        return client->read(permit, header, data, done);
      }
    });
    if (!submitted) done(submitted.error().code);
    return promise->get_future();
  }
  std::future<int> write(std::uint64_t block, const Bytes& data, Lane lane = Lane::io()) {
    return submit<WriteSegment>(block, {{data}}, lane);
  }
  void round_trip(std::uint64_t block, std::size_t size, Lane lane = Lane::io()) {
    const Bytes sent = pattern(size, block + size);
    Bytes received(size);
    ASSERT_EQ(outcome(write(block, sent, lane)), 0);
    ASSERT_EQ(outcome(submit<ReadSegment>(block, {{received}}, lane)), 0);
    ASSERT_TRUE(received == sent) << size << " bytes";
  }

  bool path_is(std::size_t index, PathState state) { return client->paths().at(index).state == state; }

  // While held, requests queue up unanswered.
  void hold(bool holding) {
    const std::lock_guard lock(mutex_);
    holding_ = holding;
  }
  Request next_held() {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, patience, [&] { return !held_.empty(); }))
      throw std::runtime_error("no request came");
    Request request = std::move(held_.front());
    held_.pop_front();
    return request;
  }
  std::size_t held() {
    const std::lock_guard lock(mutex_);
    return held_.size();
  }
  void serve(Request request) {
    std::uint64_t block = 0;
    std::memcpy(&block, request.header().data(), std::min(sizeof block, request.header().size()));
    const auto data = request.data();
    std::unique_lock lock(mutex_);
    if (request.direction() == Direction::write) blocks_[block].assign(data.begin(), data.end());
    const bool found = blocks_[block].size() == data.size();
    if (found && request.direction() == Direction::read) std::ranges::copy(blocks_[block], data.begin());
    lock.unlock();
    request.reply(found ? 0 : ENOENT);
  }

  ServerOptions server_options{.listen = {address()}, .queue_depth = 8, .chunk_size = 16 << 10};
  ClientOptions client_options{
      .name = "test", .paths = {first_path()}, .reconnect_delay = 20ms, .reconnect_backoff = 0ms};
  std::unique_ptr<Server> server;
  std::unique_ptr<Client> client;

 private:
  void receive(Request request) {
    std::unique_lock lock(mutex_);
    if (!holding_) {
      lock.unlock();
      return serve(std::move(request));
    }
    held_.push_back(std::move(request));
    arrived_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<std::uint64_t, Bytes> blocks_;
  bool holding_ = false;
  std::deque<Request> held_;
};

}  // namespace rtrs::tests
