#include "tools/rtrs-blk/pump.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace verbstorm::blk {
namespace {

constexpr std::chrono::milliseconds tick_interval{200};

// Each completion submits its lane's next request itself, which saves waking another thread.
class Pump {
 public:
  Pump(rtrs::rnbd::Client& client, const PieceSource& source) : client_(client), source_(source) {}

  rtrs::Result<> run(std::size_t lanes, const std::function<void()>& tick) {
    while (permits_.size() < lanes) {
      auto permit = client_.session().get_permit();
      if (!permit) return tl::unexpected(permit.error());
      permits_.push_back(std::move(*permit));
    }
    running_ = lanes;
    for (std::size_t lane = 0; lane < lanes; ++lane) advance(lane);
    std::unique_lock lock(mutex_);
    while (!all_ended_.wait_for(lock, tick_interval, [this] { return running_ == 0; })) tick();
    return outcome_;
  }

 private:
  void advance(std::size_t lane) {
    const std::optional<Piece> piece = failed_ ? std::nullopt : source_(lane);
    if (!piece) return end_lane({});
    const rtrs::Result<> sent = submit(permits_[lane], *piece, [this, lane](int error) {
      if (error != 0) return end_lane(tl::unexpected(rtrs::Error{error, "the request failed"}));
      advance(lane);
    });
    if (!sent) end_lane(sent);
  }

  rtrs::Result<> submit(const rtrs::Permit& permit, const Piece& piece, rtrs::Completion done) {
    if (piece.kind == Piece::Kind::flush) return client_.flush(permit, std::move(done));
    if (piece.kind == Piece::Kind::read) {
      return client_.read(permit, piece.offset, {piece.bytes, piece.memory}, std::move(done));
    }
    return client_.write(permit, piece.offset, {piece.bytes, piece.memory}, std::move(done));
  }

  void end_lane(const rtrs::Result<>& outcome) {
    const std::lock_guard lock(mutex_);
    if (!outcome && !failed_.exchange(true)) outcome_ = outcome;
    if (--running_ == 0) all_ended_.notify_one();
  }

  rtrs::rnbd::Client& client_;
  const PieceSource& source_;
  std::vector<rtrs::Permit> permits_;
  std::atomic<bool> failed_{false};

  std::mutex mutex_;
  std::condition_variable all_ended_;
  std::size_t running_ = 0;
  rtrs::Result<> outcome_;
};

}  // namespace

rtrs::Result<> pump(rtrs::rnbd::Client& client, std::size_t lanes, const PieceSource& source,
                    const std::function<void()>& tick) {
  return Pump(client, source).run(lanes, tick);
}

}  // namespace verbstorm::blk
