// A path's own thread: one function for each state.

#include "rtrs/client/path.hpp"
#include "rtrs/client/session.hpp"

namespace rtrs::client {
namespace {

// Keeps the clients of a restarted server from all coming back together: up to a quarter of their pause.
Duration jitter(const ClientOptions& options) {
  const Duration most = options.reconnect_delay / 4 + options.reconnect_backoff / 4;
  return Duration(rt::runtime().random() % (static_cast<std::uint64_t>(most.count()) + 1));
}

}  // namespace

using enum PathState;

void Path::run() {
  while (true) {
    switch (state_.get()) {
      case connecting:
        attempt();
        break;
      case connecting_err:
        end_attempt();
        break;
      case connected:
        keep_alive();
        break;
      case reconnecting:
        recover();
        break;
      case closing:
        finish_closing();
        break;
      case closed:
        rest();
        break;
      case dead:
        return;
    }
  }
}

void Path::attempt() {
  ++request_.reconnect_count;
  link_ = std::make_unique<Link>(*this);
  if (const auto established = link_->establish(request_); !established) return fail(established.error());
  heartbeat_.start();
  {
    const rt::Lock lock(mutex_);
    const auto connect = [this](std::uint16_t epoch) {
      link_->set_epoch(epoch);
      return change(connected);
    };
    if (!session_.arrive(link_->server(), connect)) return;
    if (opened_) statistics_.reconnects.add();
    retries_ = 0;
    hurry_ = false;
  }
  live_ = true;
  session_.path_up();
  const rt::Lock lock(mutex_);
  opened_ = true;
  // A reconnect that was asked for in the meantime has to wait for its own attempt.
  if (!hurry_) ++successes_;
  changed_.notify_all();
}

Result<> Path::await(rt::Time deadline, const char* what, const std::function<bool()>& done) {
  rt::Lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline, [&] { return !is(connecting) || done(); })) {
    rt::note(rt::Note::What::timed_out);
    return failure(ETIMEDOUT, what);
  }
  if (!is(connecting)) return failure(ECONNABORTED, "the attempt is over");
  return {};
}

Result<std::size_t> Path::await_info(rt::Time deadline) {
  std::size_t length = 0;
  RTRS_TRY(await(deadline, "waiting for the info response", [&] {
    length = info_length_.value_or(0);
    return info_length_.has_value();
  }));
  return length;
}

void Path::reached_server(const Connection& service) {
  // From now on a reconnect may recreate a session that the server has lost.
  request_.first = true;
  const rt::Lock lock(mutex_);
  device_name_ = service.id().verbs->device->name;
  device_port_ = service.id().port_num;
  info_length_.reset();
}

void Path::end_attempt() {
  tear_down(true);
  const rt::Lock lock(mutex_);
  if (opened_) statistics_.failed_reconnects.add();
  if (!opened_) retiring_ = true;
  last_failed_attempt_ = attempts_;
  if (!change(retiring_ ? closing : reconnecting)) changed_.notify_all();
}

void Path::keep_alive() {
  {
    rt::Lock lock(mutex_);
    if (changed_.wait_until(lock, heartbeat_.due(), [&] { return !is(connected); })) return;
  }
  if (const auto alive = heartbeat_.tick(link_->service()); !alive) fail(alive.error());
}

void Path::recover() {
  rt::Lock lock(mutex_);
  const bool asked = hurry_;
  lock.unlock();
  tear_down(asked);
  lock.lock();
  const ClientOptions& options = session_.options();
  const int limit = session_.max_reconnect_attempts();
  if (!hurry_ && (hopeless_ || (limit >= 0 && retries_ >= limit))) {
    change(closing);
    return;
  }
  const auto interrupted = [&] { return hurry_ || !is(reconnecting); };
  for (const Duration pause : {options.reconnect_delay, jitter(options), options.reconnect_backoff}) {
    if (changed_.wait_until(lock, rt::deadline_after(pause), interrupted)) break;
  }
  if (!change(connecting)) return;
  ++attempts_;
  if (!std::exchange(hurry_, false) && retries_ < std::numeric_limits<int>::max()) ++retries_;
}

void Path::finish_closing() {
  tear_down(true);
  const rt::Lock lock(mutex_);
  ++closes_;
  hurry_ = false;
  if (!opened_) retiring_ = true;
  change(closed);
}

void Path::rest() {
  rt::Lock lock(mutex_);
  changed_.wait(lock, [&] { return retiring_ || !is(closed); });
  if (is(closed)) change(dead);
}

// The path has left CONNECTED, so no new request picks it.
void Path::tear_down(bool orderly) {
  if (!link_) return;
  heartbeat_.stop();
  link_->hang_up();
  std::vector<Request*> stranded;
  if (live_) {
    session_.wait_out_pollers();
    // A response that has already arrived spares its request a second run.
    if (inflight() > 0) link_->drain();
    stranded = session_.reclaim(*this);
  }
  // Only now can the old path neither read a request's data nor write to its buffer.
  link_->release_resources();
  session_.fail_over(stranded);
  if (std::exchange(live_, false)) session_.path_down();

  rt::Lock lock(mutex_);
  // Whoever closes a path may open it again at once, which the server refuses until it has seen the close.
  const rt::Time deadline = rt::deadline_after(session_.options().disconnect_timeout);
  if (orderly) changed_.wait_until(lock, deadline, [&] { return link_->all_ended(); });
  const bool removed = link_->device_removed() || transport::suggests_removal(last_error_);
  lock.unlock();
  link_.reset();
  if (removed) transport::forget_removed_devices();
}

}  // namespace rtrs::client
