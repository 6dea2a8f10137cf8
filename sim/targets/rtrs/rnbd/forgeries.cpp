#include "sim/targets/rtrs/rnbd/forgeries.hpp"

#include "rtrs/wire/bytes.hpp"

namespace verbstorm::scenario::rnbd {
namespace {

namespace wire = rtrs::rnbd::wire;
using rtrs::Direction;
using wire::Operation;

struct Header {
  template <typename Message>
  Header(const Message& message) {
    const auto encoded = wire::encode(message);
    bytes.assign(encoded.begin(), encoded.end());
  }
  Header cut(std::size_t size) && {
    bytes.resize(size);
    return std::move(*this);
  }
  Header with(std::size_t at, std::uint8_t value, std::size_t count = 1) && {
    std::fill_n(bytes.begin() + static_cast<std::ptrdiff_t>(at), count, std::byte{value});
    return std::move(*this);
  }

  std::vector<std::byte> bytes;
};

class Forger {
 public:
  Forger(rtrs::rnbd::Client& client, Judge& judge, const Judge::Session& session, const Probing& probing)
      : client_(client), judge_(judge), session_(session), probing_(probing) {}

  void run(const wire::Open& request) {
    forge_greetings(request);
    // Opening it again gives the id that it has.
    if (!send("a second open", request, Direction::read, wire::open_reply_size, 0)) return;
    const std::optional<wire::OpenReply> reply = wire::decode_open_reply(data_);
    if (!reply) return probing_.referee.report("wrong-data", "the reply to an open is malformed");
    forge_io(reply->device, reply->sectors, request.access == rtrs::rnbd::Access::read_only);
    send("a close that is cut short", Header(wire::Close{reply->device}).cut(wire::close_size - 1),
         Direction::write, 0, EINVAL);
    send("a close of a device that is not open", wire::Close{reply->device + 1}, Direction::write, 0, 0);
    // It is slow, so it is left to one session in eight.
    if (probing_.quiet && reply->device % 8 == 0) fill_session(request.path);
  }

 private:
  void forge_greetings(const wire::Open& request) {
    using enum Direction;
    constexpr std::size_t info = wire::session_info_size;
    constexpr std::size_t room = wire::open_reply_size;
    const bool writes = request.access != rtrs::rnbd::Access::read_only;
    send("a message with no type", Header(wire::SessionInfo{}).cut(3), read, info, EINVAL);
    send("a message of an unknown type", Header(wire::SessionInfo{}).with(0, 6), read, info, EINVAL);
    send("session info that is cut short", Header(wire::SessionInfo{}).cut(info - 1), read, info, EINVAL);
    send("session info with no room for the reply", wire::SessionInfo{}, read, info - 1, EINVAL);
    if (send("session info of a later version", wire::SessionInfo{9}, read, info, 0) &&
        wire::decode_session_info_reply(data_) != wire::SessionInfo{})
      probing_.referee.report("wrong-data", "the server did not answer with its own version of RNBD");
    send("an open that is cut short", Header(request).cut(wire::open_size - 1), read, room, EINVAL);
    send("an open for an unknown access", Header(request).with(4, 3), read, room, EINVAL);
    send("an open of a name with no end", Header(request).with(6, 'n', wire::max_path_length + 1), read, room,
         EINVAL);
    send("an open with no room for the reply", request, read, room - 1, EINVAL);
    send("an open that is sent as a write", request, write, room, EINVAL);
    send("a second open for another access",
         wire::Open{writes ? rtrs::rnbd::Access::read_only : rtrs::rnbd::Access::read_write, request.path},
         read, room, EBUSY);
  }

  // One file has any number of names.
  void fill_session(const std::string& own_name) {
    constexpr std::size_t most_devices = 64;
    std::vector<std::uint32_t> devices;
    for (std::string name = "./small"; devices.size() < most_devices; name.insert(name.begin() + 1, '/')) {
      if (name == own_name) continue;
      const bool full = devices.size() == most_devices - 1;
      if (!send(full ? "an open of a 65th device" : "an open of one more device",
                wire::Open{rtrs::rnbd::Access::read_only, name}, Direction::read, wire::open_reply_size,
                full ? EMFILE : 0))
        break;
      devices.push_back(rtrs::wire::load<std::uint32_t>(data_, 4));
    }
    for (const std::uint32_t device : devices) send("a close", wire::Close{device}, Direction::write, 0, 0);
  }

  void forge_io(std::uint32_t device, std::uint64_t sectors, bool read_only) {
    using enum Direction;
    constexpr std::uint32_t one = wire::sector_size;
    constexpr std::uint32_t longest_range = 256 << 20;
    const auto io = [device](Operation operation, std::uint64_t sector, std::uint32_t length) {
      return Header(wire::Io{.device = device, .sector = sector, .operation = operation, .length = length});
    };
    const int of_change = read_only ? EROFS : EINVAL;
    send("a read of the last sector, from a 32-bit kernel", io(Operation::read, sectors - 1, one).cut(26),
         read, one, 0);
    send("a read that is cut short", io(Operation::read, 0, one).cut(25), read, one, EINVAL);
    send("a read of a device that is not open", wire::Io{.device = device + 1, .length = one}, read, one,
         ENOTCONN);
    send("a read past the end", io(Operation::read, sectors, one), read, one, EINVAL);
    send("a read of nothing, at the end", io(Operation::read, sectors, 0), read, 0, 0);
    send("a read at a sector that overflows", io(Operation::read, std::uint64_t{1} << 55, one), read, one,
         EINVAL);
    send("a read of part of a sector", io(Operation::read, 0, 100), read, 100, EINVAL);
    send("a read with less room than its length", io(Operation::read, 0, 2 * one), read, one, EINVAL);
    send("a write that is sent as a read", io(Operation::write, 0, one), read, one, EINVAL);
    send("an unknown operation", io(Operation::read, 0, one).with(16, 6), write, one, EINVAL);
    send("a secure erase", io(Operation::secure_erase, 0, one), write, 0, EOPNOTSUPP);
    send("a flush with data", io(Operation::flush, 0, one), read, one, EINVAL);
    send("a discard with data", io(Operation::discard, 0, one), write, one, EINVAL);
    send("a discard of over 256 MiB", io(Operation::discard, 0, longest_range + one), write, 0, EINVAL);
    send("a discard of nothing", io(Operation::discard, 0, 0), write, 0, read_only ? EROFS : 0);
    send("a write past the end", io(Operation::write, sectors, one), write, one, of_change);
    send("a discard past the end", io(Operation::discard, sectors, one), write, 0, of_change);
    send("a zeroing past the end", io(Operation::write_zeroes, sectors, one), write, 0, of_change);
  }

  // Whether it succeeded. Once the session is in doubt nothing more is sent, since it might open the device.
  bool send(std::string_view what, const Header& header, Direction direction, std::size_t size, int due) {
    if (judge_.in_doubt(session_)) return false;
    const auto permit = client_.session().try_permit();
    if (!permit) return false;
    const Judge::Ticket ticket = judge_.watch(session_);
    data_.assign(size, std::byte{});
    const rtrs::ReadSegment room{data_};
    const rtrs::WriteSegment payload{data_};
    Referee& referee = probing_.referee;
    std::optional<int> outcome;
    const auto done = [&](int error) {
      const std::lock_guard guard(referee);
      outcome = error;
      referee.stir();
    };
    if (!(direction == Direction::read ? client_.session().read(*permit, header.bytes, {&room, 1}, done)
                                       : client_.session().write(*permit, header.bytes, {&payload, 1}, done)))
      return false;
    probing_.await([&] {
      const std::lock_guard guard(referee);
      return outcome.has_value();
    });
    if (judge_.in_doubt(session_) || judge_.disk_gave(ticket, *outcome)) return false;
    probing_.expect(what, *outcome, due);
    return outcome == 0;
  }

  rtrs::rnbd::Client& client_;
  Judge& judge_;
  const Judge::Session& session_;
  const Probing& probing_;
  std::vector<std::byte> data_;
};

}  // namespace

void send_forgeries(rtrs::rnbd::Client& client, const wire::Open& request, Judge& judge,
                    const Judge::Session& session, const Probing& probing) {
  Forger(client, judge, session, probing).run(request);
}

}  // namespace verbstorm::scenario::rnbd
