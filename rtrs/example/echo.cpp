// A server that keeps one message, and a client that writes it and reads it back.
//
//   rtrs-example ip:192.0.2.1

#include <algorithm>
#include <future>
#include <iostream>
#include <mutex>

#include <rtrs/client.hpp>
#include <rtrs/server.hpp>

namespace {

class Store {
 public:
  void serve(rtrs::Request request) {
    const std::lock_guard lock(mutex_);
    const std::span<std::byte> data = request.data();
    if (request.direction() == rtrs::Direction::write) {
      message_.assign(data.begin(), data.end());
    } else if (data.size() == message_.size()) {
      std::ranges::copy(message_, data.begin());
    } else {
      return request.reply(EINVAL);
    }
    request.reply();
  }

 private:
  std::mutex mutex_;
  std::vector<std::byte> message_;
};

// Submits one request and waits for it. A real client keeps many in flight, each with its own permit.
template <typename Submit>
rtrs::Result<> complete(Submit submit) {
  const auto outcome = std::make_shared<std::promise<int>>();
  if (auto submitted = submit([outcome](int error) { outcome->set_value(error); }); !submitted)
    return submitted;
  if (const int error = outcome->get_future().get()) return tl::unexpected(rtrs::Error{error, "the request"});
  return {};
}

rtrs::Result<std::string> echo(const rtrs::Address& address, const std::string& text) {
  Store store;
  const auto server =
      rtrs::Server::open({.listen = {address}, .queue_depth = 8, .on_request = [&](rtrs::Request request) {
                            store.serve(std::move(request));
                          }});
  if (!server) return tl::unexpected(server.error());
  const auto client = rtrs::Client::open({.name = "example", .paths = {{.destination = address}}});
  if (!client) return tl::unexpected(client.error());
  const auto permit = (*client)->get_permit();
  if (!permit) return tl::unexpected(permit.error());

  std::string answer(text.size(), '\0');
  const rtrs::WriteSegment out[] = {{std::as_bytes(std::span(text))}};
  const rtrs::ReadSegment in[] = {{std::as_writable_bytes(std::span(answer))}};
  const auto write = [&](rtrs::Completion done) {
    return (*client)->write(*permit, {}, out, std::move(done));
  };
  const auto read = [&](rtrs::Completion done) { return (*client)->read(*permit, {}, in, std::move(done)); };
  return complete(write).and_then([&] { return complete(read); }).map([&] { return answer; });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: rtrs-example ip:ADDRESS, where a local RDMA device has that address\n";
    return 2;
  }
  const auto answer = rtrs::Address::parse(argv[1]).and_then(
      [](const rtrs::Address& address) { return echo(address, "hello, RTRS"); });
  if (!answer) {
    std::cerr << "rtrs-example: " << answer.error().message() << '\n';
    return 1;
  }
  std::cout << *answer << '\n';
}
