#include "sim/interpose/cm/cm_queue.hpp"

#include <algorithm>

namespace verbstorm::interpose {
namespace {

constexpr std::size_t acked_events_kept = 128;

}  // namespace

const rdma_cm_id* owner_of(const rdma_cm_event& event) {
  return event.event == RDMA_CM_EVENT_CONNECT_REQUEST ? event.listen_id : event.id;
}

void CmQueue::push(const rdma_cm_event& event, Gates gates) {
  const rdma_cm_id* owner = owner_of(event);
  auto copy =
      std::make_unique<Copy>(Copy{event, {}, owner, owner->channel, owner->channel->fd, std::move(gates)});
  // The two members of the union begin alike.
  if (rdma_conn_param& param = copy->event.param.conn;
      param.private_data_len > 0 && param.private_data != nullptr) {
    const auto* bytes = static_cast<const char*>(param.private_data);
    copy->private_data.assign(bytes, bytes + param.private_data_len);
    param.private_data = copy->private_data.data();
  }
  queued_.push_back(std::move(copy));
  refresh(*queued_.back());
}

bool CmQueue::holds_any_for(const rdma_cm_id* id) const {
  return std::ranges::any_of(queued_, [&](const auto& copy) { return copy->event.id == id; });
}

CmQueue::Copies::const_iterator CmQueue::first_deliverable(const rdma_event_channel* channel) const {
  for (auto copy = queued_.begin(); copy != queued_.end(); ++copy) {
    if ((*copy)->channel != channel || !all_open((*copy)->gates)) continue;
    const auto same_id = [&](const auto& earlier) { return earlier->event.id == (*copy)->event.id; };
    if (std::none_of(queued_.begin(), copy, same_id)) return copy;
  }
  return queued_.end();
}

bool CmQueue::has_deliverable(const rdma_event_channel* channel) const {
  return first_deliverable(channel) != queued_.end();
}

void CmQueue::refresh(const Copy& changed) {
  readiness_.set_ready(changed.descriptor, has_deliverable(changed.channel));
  if (bench_.watcher == nullptr) return;
  const auto is_ready = [](const auto& copy) { return all_open(copy->gates); };
  bench_.watcher->events_ready(static_cast<std::size_t>(std::ranges::count_if(queued_, is_ready)));
}

rdma_cm_event* CmQueue::deliver(const rdma_event_channel* channel) {
  const auto first = queued_.begin() + (first_deliverable(channel) - queued_.cbegin());
  Copy& copy = *unacked_.emplace_back(std::move(*first));
  queued_.erase(first);
  refresh(copy);
  return &copy.event;
}

bool CmQueue::ack(const rdma_cm_event* event) {
  const auto is_it = [&](const auto& copy) { return &copy->event == event; };
  const auto found = std::ranges::find_if(unacked_, is_it);
  if (found == unacked_.end()) return std::ranges::any_of(acked_, is_it);
  (*found)->private_data = {};
  (*found)->private_data.shrink_to_fit();
  if (acked_.size() == acked_events_kept) acked_.erase(acked_.begin());
  acked_.push_back(std::move(*found));
  unacked_.erase(found);
  bench_.environment.notify_all(destroyers_);
  return true;
}

void CmQueue::gate_opened() {
  for (const auto& copy : queued_) refresh(*copy);
}

std::vector<rdma_cm_id*> CmQueue::purge(const rdma_cm_id* id) {
  std::vector<rdma_cm_id*> requests;
  for (std::size_t index = 0; index < queued_.size();) {
    if (queued_[index]->owner != id) {
      ++index;
      continue;
    }
    const auto copy = std::move(queued_[index]);
    queued_.erase(queued_.begin() + static_cast<std::ptrdiff_t>(index));
    if (copy->event.id != id) requests.push_back(copy->event.id);
    refresh(*copy);
  }
  return requests;
}

void CmQueue::purge(const rdma_event_channel* channel) {
  std::erase_if(queued_, [&](const auto& copy) { return copy->channel == channel; });
}

void CmQueue::await_acks(const rdma_cm_id* id) {
  const auto blocks = [&](const auto& copy) { return copy->owner == id; };
  while (std::ranges::any_of(unacked_, blocks)) {
    bench_.environment.wait(destroyers_, never,
                            {"the ack of a CM event on", bench_.checker.subject(id).object});
  }
}

std::vector<rdma_cm_id*> CmQueue::migrated(const rdma_cm_id* id) {
  std::vector<rdma_cm_id*> requests;
  for (const auto& copy : queued_) {
    if (copy->owner != id || id->channel == nullptr) continue;
    const Copy before{.channel = copy->channel, .descriptor = copy->descriptor};
    copy->channel = id->channel;
    copy->descriptor = id->channel->fd;
    refresh(before);
    refresh(*copy);
    if (copy->event.id != id) requests.push_back(copy->event.id);
  }
  return requests;
}

}  // namespace verbstorm::interpose
