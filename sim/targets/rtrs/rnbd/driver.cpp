// This project's RNBD on both sides, over simulated disks and under the judge.
#include <fmt/core.h>

#include "rtrs/runtime/sync.hpp"
#include "sim/core/random.hpp"
#include "sim/targets/rtrs/rnbd/forgeries.hpp"
#include "sim/targets/rtrs/rnbd/liar.hpp"
#include "sim/targets/rtrs/rnbd/session.hpp"

namespace verbstorm::scenario {
namespace rnbd {
namespace {

rtrs::rnbd::Access translate(Access access) {
  using enum rtrs::rnbd::Access;
  return access == Access::read_only ? read_only : access == Access::migration ? migration : read_write;
}

class JudgedChannel final : public Channel {
 public:
  JudgedChannel(rtrs::rnbd::Client& client, Judge& judge, Judge::Session session, const Io& io,
                std::span<std::byte> bytes)
      : client_(client), judge_(judge), session_(session), io_(io) {
    if (!io.zero_copy || bytes.empty()) return;
    if (auto memory = client.session().register_memory(bytes)) memory_ = std::move(*memory);
  }

  int submit(const Transfer& transfer, bool may_wait, std::function<void(int)> done) override {
    const auto permit = may_wait ? client_.session().get_permit() : client_.session().try_permit();
    if (!permit) return permit.error().code;
    const Command command = command_for(transfer);
    if (command.content != 0) fill_sectors(transfer.data, command.offset / sector_size, command.content);
    const Judge::Ticket ticket = judge_.begin(session_, command);
    const int error =
        code(send(*permit, command, transfer.data,
                  [&judge = judge_, ticket, data = transfer.data, done = std::move(done)](int outcome) {
                    judge.end(ticket, outcome, data);
                    done(outcome);
                  }));
    if (error != 0) judge_.end(ticket, error, {});
    return error;
  }

 private:
  [[nodiscard]] Command command_for(const Transfer& transfer) const {
    using enum Io::Mix;
    constexpr Io::Mix any_of[] = {read, read, write, write, durable_write, flush, discard, write_zeroes};
    const Io::Mix operation = io_.mix == any    ? any_of[mix(transfer.id, 0) % std::size(any_of)]
                              : io_.mix != both ? io_.mix
                              : transfer.write  ? write
                                                : read;
    return {operation, io_.at ? *io_.at : transfer.offset, transfer.data.size(),
            operation == write || operation == durable_write ? transfer.id : 0};
  }

  rtrs::Result<> send(const rtrs::Permit& permit, const Command& command, std::span<std::byte> data,
                      rtrs::Completion done) {
    const rtrs::Memory* memory = memory_.bytes().empty() ? nullptr : &memory_;
    switch (command.operation) {
      case Io::Mix::write:
        return client_.write(permit, command.offset, {data, memory}, std::move(done));
      case Io::Mix::durable_write:
        return client_.write_durably(permit, command.offset, {data, memory}, std::move(done));
      case Io::Mix::flush:
        return client_.flush(permit, std::move(done));
      case Io::Mix::discard:
        return client_.discard(permit, command.offset, command.size, std::move(done));
      case Io::Mix::write_zeroes:
        return client_.write_zeroes(permit, command.offset, command.size, std::move(done));
      default:
        return client_.read(permit, command.offset, {data, memory}, std::move(done));
    }
  }

  rtrs::rnbd::Client& client_;
  Judge& judge_;
  const Judge::Session session_;
  const Io& io_;
  rtrs::Memory memory_;
};

class JudgedSession final : public Session {
 public:
  JudgedSession(std::shared_ptr<rtrs::rnbd::Client> client, const Addresses& addresses,
                const ClientSettings& settings, Referee& referee, Judge& judge, Judge::Session session,
                rtrs::rnbd::wire::Open request)
      : Session(std::move(client), addresses, settings, referee, settings.connect_timeout),
        referee_(referee),
        judge_(judge),
        session_(session),
        request_(std::move(request)) {}

  // Of two closes at once, either may be the one that is told of an error.
  void close() override {
    if (closers_.fetch_add(1) > 0) return Session::close();
    const Judge::Ticket ticket = judge_.closing(session_);
    const bool succeeded = client().close().has_value();
    judge_.closed(ticket, succeeded && closers_.load() == 1);
    Probing{referee_}.expect("a wait for a device that is closed", code(client().wait_until_open({})),
                             ECONNABORTED);
  }

  std::unique_ptr<Channel> channel(const Io& io, std::span<std::byte> memory) override {
    return std::make_unique<JudgedChannel>(client(), judge_, session_, io, memory);
  }

  void probe(Probe::Kind kind, const Probing& probing) override {
    if (kind == Probe::Kind::messages) return send_forgeries(client(), request_, judge_, session_, probing);
    judge_.check_info(session_, client().info());
    if (kind == Probe::Kind::state) std::ignore = paths();
    // A reopen is traffic too.
    Session::probe(kind, {probing.referee, probing.quiet && !judge_.in_doubt(session_), probing.await});
    if (kind != Probe::Kind::calls || judge_.in_doubt(session_)) return;
    const auto permit = client().session().try_permit();
    const int error = permit ? code(client().flush(*permit, nullptr)) : EINVAL;
    if (!judge_.in_doubt(session_)) probing.expect("a flush with no callback", error, EINVAL);
  }

 private:
  Referee& referee_;
  Judge& judge_;
  const Judge::Session session_;
  const rtrs::rnbd::wire::Open request_;
  rtrs::rt::Atomic<int> closers_;
};

class JudgedServer final : public ServerDriver {
 public:
  JudgedServer(std::shared_ptr<rtrs::rnbd::Server> server, const Addresses& addresses,
               const ServerSettings& settings, Judge& judge, int number)
      : server_(std::move(server)),
        transport_(drive(std::shared_ptr<rtrs::Server>(server_, &server_->transport()), addresses, settings)),
        judge_(judge),
        number_(number) {}

  void close() override { judge_.server_closed(number_, code(server_->close())); }
  bool close_too() override {
    std::ignore = server_->close();
    return transport_->empty();
  }
  int disconnect(int path) override { return transport_->disconnect(path); }
  std::vector<PathView> paths() override { return transport_->paths(); }
  bool empty() override { return transport_->empty() && !judge_.has_devices_open(number_); }
  std::string excess() override { return transport_->excess(); }
  void probe(Probe::Kind kind, const Probing& probing) override { transport_->probe(kind, probing); }

 private:
  std::shared_ptr<rtrs::rnbd::Server> server_;
  std::shared_ptr<ServerDriver> transport_;
  Judge& judge_;
  int number_;
};

class JudgedDriver final : public Driver {
 public:
  JudgedDriver(const Scenario& scenario, Stage& stage)
      : settings_(scenario.client),
        referee_(*stage.referee),
        addresses_(path_addresses(scenario.all_paths(), stage.network)),
        judge_(stage) {}
  JudgedDriver(const JudgedDriver&) = delete;
  JudgedDriver& operator=(const JudgedDriver&) = delete;
  ~JudgedDriver() override { judge_.all_gone(); }

  tl::expected<std::shared_ptr<ClientDriver>, int> open(const Open& given) override {
    Open open = given;
    if (open.device.empty()) open.device = fmt::format("disk{}", open.client);
    const rtrs::rnbd::wire::Open request{translate(open.access), open.device};
    const Judge::Ticket ticket = judge_.opening(open);
    auto client = rtrs::rnbd::Client::open(client_options(settings_, open, addresses_, referee_),
                                           request.path, request.access);
    judge_.opened(ticket, client ? rtrs::Error{} : client.error());
    if (!client) return tl::unexpected(client.error().code);
    return std::make_shared<JudgedSession>(std::move(*client), addresses_, settings_, referee_, judge_,
                                           ticket.session, request);
  }

  tl::expected<std::shared_ptr<ServerDriver>, int> start_server(int number,
                                                                const ServerSettings& settings) override {
    judge_.server_starting(number, settings);
    if (settings.lie != ServerSettings::Lie::none) return start_liar(number, settings);
    auto server = rtrs::rnbd::Server::open(server_options(number, settings, addresses_),
                                           {.folder = Disks::folder_of(number),
                                            .read_only = settings.read_only,
                                            .log = [](const std::string& /*line*/) {}});
    if (!server) return tl::unexpected(server.error().code);
    judge_.server_started(number);
    return std::make_shared<JudgedServer>(std::move(*server), addresses_, settings, judge_, number);
  }

  void set_disk(const Disk& disk) override { judge_.set_disk(disk); }

 private:
  tl::expected<std::shared_ptr<ServerDriver>, int> start_liar(int number, const ServerSettings& settings) {
    rtrs::ServerOptions options = server_options(number, settings, addresses_);
    options.on_request = std::bind_front(answer_with_lie, settings.lie);
    auto server = rtrs::Server::open(std::move(options));
    if (!server) return tl::unexpected(server.error().code);
    return drive(std::move(*server), addresses_, settings);
  }

  const ClientSettings& settings_;
  Referee& referee_;
  Addresses addresses_;
  Judge judge_;
};

}  // namespace
}  // namespace rnbd

std::unique_ptr<Driver> make_rnbd_driver(const Scenario& scenario, Stage& stage) {
  return std::make_unique<rnbd::JudgedDriver>(scenario, stage);
}

}  // namespace verbstorm::scenario
