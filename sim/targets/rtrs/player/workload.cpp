#include "sim/targets/rtrs/player/workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::scenario {

namespace rt = rtrs::rt;

// One block of the disk, and the one request that may be using it.
struct Workload::Lane {
  Job* job = nullptr;
  std::span<std::byte> buffer;
  Order order;
  bool trusted = true;
  Clocks submitted;
  Time accepted{};           // On the net clock. A wait for a permit comes before it.
  std::uint64_t breaks = 0;  // The client's, until then.
};

class Workload::Job {
 public:
  Job(Workload& owner, const Io& io, std::shared_ptr<ClientDriver> session)
      : owner_(owner),
        referee_(owner.referee_),
        io_(io),
        session_(std::move(session)),
        client_(session_->opened.client),
        paths_(referee_.paths_of(client_)) {
    constexpr std::size_t most_memory = std::size_t{256} << 20;
    const std::size_t depth = std::min(
        static_cast<std::size_t>(std::clamp(io.depth, 1, io.counted() ? std::max(io.count, 1) : INT_MAX)),
        most_memory / std::max<std::size_t>(io.size, 1));
    memory_ = std::make_unique_for_overwrite<std::byte[]>(depth * io.size);
    const std::span<std::byte> bytes(memory_.get(), depth * io.size);
    std::unique_lock guard(referee_);
    if (io.zero_copy) referee_.regions.lent(memory_.get());
    guard.unlock();
    channel_ = session_->channel(io, bytes);
    lanes_.resize(depth);
    free_.reserve(depth);
    guard.lock();
    owner_.heaviest_load_ = std::max(owner_.heaviest_load_, depth * (io.size + header_room));
    for (std::size_t at = 0; at < depth; ++at) {
      // Under `both` each lane takes turns, and every other one begins with a read.
      lanes_[at] = {
          this,
          bytes.subspan(at * io.size, io.size),
          {.offset = referee_.data.take_block(io.size, client_ * max_servers + session_->opened.server),
           .size = io.size,
           .write = at % 2 != 0}};
      free_.push_back(&lanes_[depth - 1 - at]);
    }
  }

  ~Job() {
    channel_.reset();
    const std::lock_guard guard(referee_);
    referee_.regions.taken_back(memory_.get());
    for (const Lane& lane : lanes_) referee_.data.return_block(lane.order.offset);
  }

  // `filled` is called once, when no more requests can be put in flight.
  IoOutcome run(const std::function<void()>& filled) {
    bool announced = !filled;
    const auto announce = [&] {
      if (!std::exchange(announced, true)) filled();
    };
    const Time end = io_.length != Duration::zero() ? rt::now() + io_.length : never;
    int sent = 0;
    while (io_.counted() ? sent < io_.count : goes_on(sent, end)) {
      rt::Lock lock(owner_.mutex_);
      const int ended = outcome_.succeeded + outcome_.failed;
      Lane* lane = free_.empty() ? nullptr : free_.back();
      if (lane != nullptr) free_.pop_back();
      lock.unlock();
      // Only a job with nothing in flight may sleep in the stack: the others have requests to watch.
      const bool submitted = lane != nullptr && submit(*lane, ended == sent && announced);
      if (submitted) ++sent;
      if (!submitted || sent == static_cast<int>(lanes_.size())) announce();
      if (!submitted && ended < sent) wait_until_ended(ended + 1);
      if (submitted && !io_.counted() && sent % static_cast<int>(lanes_.size()) == 0)
        rt::runtime().sleep_until(rt::now() + between_rounds);
    }
    announce();
    for (int ended = 0; ended < sent;) ended = wait_until_ended(ended + 1);
    return outcome_;
  }

  void release(Lane& lane, std::optional<int> error) {
    const rt::Lock lock(owner_.mutex_);
    free_.push_back(&lane);
    if (!error) return;
    ++(*error == 0 ? outcome_.succeeded : outcome_.failed);
    if (outcome_.first_error == 0) outcome_.first_error = *error;
    owner_.changed_.notify_all();
  }

  // These need the referee's lock.
  [[nodiscard]] bool scripted() const { return (referee_.excuses.scripted() & paths_) != 0; }
  void check_abort(const Lane& lane, int error) const {
    // A server's chunks may be too small for anything larger.
    const bool fits_any_server = io_.size <= ServerSettings{}.chunk_size - header_room;
    if (error != ECONNABORTED || !owner_.watched_ || !referee_.simulated() || !lane.trusted || scripted() ||
        session_->is_closing || !fits_any_server || (referee_.excuses.unfit & paths_) != 0 ||
        !referee_.connected_since(client_, lane.submitted.net))
      return;
    referee_.requests.needlessly_aborted(lane.order.id);
  }

  // A heartbeat would soon shake loose a request that the stack has left lying, and so hide that.
  void check_promptness(const Lane& lane) const {
    constexpr std::size_t light_load = 1 << 20;
    const Excuses& excuses = referee_.excuses;
    const Duration taken = referee_.clocks().net - std::max(lane.accepted, excuses.last_held);
    if (taken <= referee_.bounds().slack || !referee_.simulated() || channel_->polled() ||
        !referee_.is_calm(client_) || !lane.trusted || session_->is_closing ||
        referee_.breaks(client_) != lane.breaks || excuses.held_requests > 0 ||
        owner_.heaviest_load_ > light_load)
      return;
    referee_.report_locked("slow-request", fmt::format("request {} waited for {} while nothing held it up",
                                                       lane.order.id, rounded(taken)));
  }

  // Without any lock.
  void check_latency(const Lane& lane) const {
    if (io_.max_latency == Duration::zero() || owner_.lenient_) return;
    const Duration taken = rt::now() - lane.submitted.real;
    if (taken <= io_.max_latency) return;
    referee_.report(
        "slow-request",
        fmt::format("a {} took {}, and max_latency is {}", lane.order.write != 0 ? "write" : "read",
                    taken < 1ms ? format_duration(taken) : rounded(taken), format_duration(io_.max_latency)));
  }

 private:
  // A load that lasts would otherwise be millions of simulated requests, or fail them with no time passing.
  static constexpr Duration between_rounds = 1ms;

  bool goes_on(int sent, Time end) {
    if (io_.until == Io::Until::count) return sent == 0 || rt::now() < end;
    const rt::Lock lock(owner_.mutex_);
    return sent == 0 || owner_.waiters_ == 0;
  }

  // False if the queue was full.
  bool submit(Lane& lane, bool may_wait) {
    Order& order = lane.order;
    const std::uint32_t last_direction = order.write;
    order.write = io_.mix == Io::Mix::both ? order.write == 0 : io_.mix != Io::Mix::read;
    std::unique_lock guard(referee_);
    lane.trusted = !scripted();
    referee_.requests.submitting(order, lane.trusted && owner_.watched_, client_);
    const std::uint64_t id = order.id;
    owner_.flying_.emplace_back(id, &lane);
    lane.submitted = referee_.clocks();
    lane.accepted = never;
    lane.breaks = referee_.breaks(client_);
    guard.unlock();

    // A read starts from a pattern that no block holds.
    fill_pattern(lane.buffer, order.offset, id);
    const int error = channel_->submit({id, order.write != 0, order.offset, lane.buffer}, may_wait,
                                       [owner = &owner_, id](int status) { owner->complete(id, status); });
    guard.lock();
    if (error == 0) {
      referee_.requests.accepted(id);
      lane.accepted = referee_.clocks().net;
      return true;
    }
    check_abort(lane, error);
    referee_.requests.not_sent(id, error);
    const bool completed_anyway = std::erase(owner_.flying_, std::pair(id, &lane)) == 0;
    guard.unlock();
    if (completed_anyway) return true;
    const bool full = error == EAGAIN && !may_wait;
    if (full) order.write = last_direction;
    release(lane, full ? std::nullopt : std::optional(error));
    return !full;
  }

  // Returns how many have ended.
  int wait_until_ended(int wanted) {
    rt::Lock lock(owner_.mutex_);
    const auto ended = [this] { return outcome_.succeeded + outcome_.failed; };
    if (ended() >= wanted) return ended();
    Watch watch = begin_watch();
    for (Duration nap = 20us; ended() < wanted;
         nap = std::min<Duration>(2 * nap, referee_.simulated() ? 250ms : 2ms)) {
      if (channel_->polled()) {
        lock.unlock();
        const bool found = channel_->poll();
        lock.lock();
        if (found) continue;
      }
      const Time deadline = rt::now() + (channel_->polled() ? nap : look_interval());
      if (owner_.changed_.wait_until(lock, deadline, [&] { return ended() >= wanted; })) break;
      lock.unlock();
      check_progress(watch);
      lock.lock();
    }
    return ended();
  }

  struct Watch {
    Clocks since;
    std::uint64_t path_failures;
    std::uint64_t ended_excuses;
  };

  // On real devices the bounds allow minutes for a slow machine. Where no outcome is judged, a request that
  // is known to be lost need not be given them.
  [[nodiscard]] bool hurried() const { return owner_.lenient_ && !referee_.simulated(); }
  [[nodiscard]] Duration look_interval() const {
    const Bounds& bounds = referee_.bounds();
    return hurried() ? bounds.detection - bounds.slack : bounds.detection;
  }

  Watch begin_watch() {
    const Clocks since = referee_.now();
    const std::lock_guard guard(referee_);
    return {since, referee_.requests.path_failures(client_), referee_.excuses.ended()};
  }

  // The paths that have requests in flight, or all if none admits to any.
  PathSet busy_paths() {
    PathSet busy = 0;
    for (const PathView& path : session_->paths()) busy |= path.inflight > 0 ? only(path.number) : 0;
    return busy != 0 ? busy : paths_;
  }

  // RTRS gives a request no timeout. One that a fault has swallowed, or that is tossed between paths that
  // keep failing, stays until its paths go.
  void check_progress(Watch& watch) {
    const Clocks now = referee_.now();
    std::unique_lock guard(referee_);
    const PathSet swallowing = referee_.excuses.lost_requests() & paths_;
    const bool was_excused = referee_.excuses.ended() != watch.ended_excuses;
    bool excused =
        scripted() || referee_.requests.path_failures(client_) - watch.path_failures > 4 * max_paths;
    guard.unlock();
    excused = excused || (swallowing != 0 && (swallowing & busy_paths()) != 0);
    if (was_excused && !excused) {
      watch = {now, watch.path_failures, begin_watch().ended_excuses};
      return;
    }
    const Duration waited = excused ? now.undelayed - watch.since.undelayed : now.net - watch.since.net;
    if (waited < (excused && hurried() ? 2 * look_interval() : referee_.bounds().request)) return;
    if (!excused)
      referee_.report("stuck-request", fmt::format("no request has completed for {}", rounded(waited)));
    owner_.endpoints_.sessions.shake_off_requests(client_);
    watch = begin_watch();
  }

  Workload& owner_;
  Referee& referee_;
  const Io& io_;
  const std::shared_ptr<ClientDriver> session_;
  const int client_;
  const PathSet paths_;
  std::unique_ptr<std::byte[]> memory_;
  std::unique_ptr<Channel> channel_;
  std::vector<Lane> lanes_;
  // Under the owner's mutex.
  std::vector<Lane*> free_;
  IoOutcome outcome_;
};

Workload::Workload(const Scenario& scenario, Referee& referee, Endpoints& endpoints)
    : watched_(!uses_kernel(scenario) && scenario.service == Service::rtrs),
      checks_data_(scenario.service == Service::rtrs),
      lenient_(scenario.lenient),
      referee_(referee),
      endpoints_(endpoints) {}

Workload::~Workload() = default;

void Workload::complete(std::uint64_t id, int error) {
  std::unique_lock guard(referee_);
  const auto found = std::ranges::find(flying_, id, &std::pair<std::uint64_t, Lane*>::first);
  if (found != flying_.end()) found->second->job->check_abort(*found->second, error);
  const bool straggles = error != ECONNABORTED && referee_.requests.may_straggle(id);
  if (!referee_.requests.completed(id, error)) return;
  Lane& lane = *found->second;
  if (checks_data_ && straggles && lane.order.write != 0) referee_.data.give_up(lane.order.offset);
  flying_.erase(found);
  if (error != ECONNABORTED) lane.job->check_promptness(lane);
  const bool sure = error == 0 && lane.trusted && !lane.job->scripted();
  if (checks_data_ && lane.order.write != 0) {
    referee_.data.written(lane.order, sure);
  } else if (checks_data_ && sure) {
    referee_.data.read(lane.order, lane.buffer);
  }
  guard.unlock();
  lane.job->check_latency(lane);
  lane.job->release(lane, error);
}

IoOutcome Workload::run(const Io& io) {
  const rt::LabelScope label({rt::Side::client});
  std::shared_ptr<ClientDriver> session = endpoints_.sessions.find(io.client);
  if (!session) return {0, io.count, ENOTCONN};
  return Job(*this, io, std::move(session)).run({});
}

void Workload::start(const Io& io, std::function<void(IoOutcome)> finished) {
  const rt::LabelScope label({rt::Side::client});
  std::shared_ptr<ClientDriver> session = endpoints_.sessions.find(io.client);
  if (!session) {
    finished({0, io.count, ENOTCONN});
    return;
  }
  bool filled = false;
  const auto announce = [&] {
    const rt::Lock lock(mutex_);
    filled = true;
    changed_.notify_all();
  };
  auto body = [this, &io, announce, session = std::move(session), finished = std::move(finished)]() mutable {
    const IoOutcome outcome = Job(*this, io, std::move(session)).run(announce);
    finished(outcome);
    const rt::Lock lock(mutex_);
    --background_;
    changed_.notify_all();
  };
  rt::Lock lock(mutex_);
  if (background_ == 0) threads_.clear();
  if (!threads_.emplace_back("io", std::move(body)).running()) throw RigBroke("cannot start a thread for IO");
  ++background_;
  changed_.wait(lock, [&] { return filled; });
}

void Workload::wait_for_all() {
  rt::Lock lock(mutex_);
  ++waiters_;
  changed_.wait(lock, [this] { return background_ == 0; });
  --waiters_;
  threads_.clear();
}

bool Workload::idle() {
  const rt::Lock lock(mutex_);
  return background_ == 0;
}

}  // namespace verbstorm::scenario
