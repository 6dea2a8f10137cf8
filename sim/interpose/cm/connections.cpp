#include "sim/interpose/cm/connections.hpp"

#include <algorithm>
#include <cstring>

namespace verbstorm::interpose {
namespace {

bool same_address(const sockaddr_storage& left, const sockaddr_storage& right) {
  if (left.ss_family != right.ss_family) return false;
  if (left.ss_family == AF_INET) {
    const auto& one = reinterpret_cast<const sockaddr_in&>(left);
    const auto& other = reinterpret_cast<const sockaddr_in&>(right);
    return one.sin_port == other.sin_port && one.sin_addr.s_addr == other.sin_addr.s_addr;
  }
  const auto& one = reinterpret_cast<const sockaddr_in6&>(left);
  const auto& other = reinterpret_cast<const sockaddr_in6&>(right);
  return left.ss_family == AF_INET6 && one.sin6_port == other.sin6_port &&
         std::memcmp(&one.sin6_addr, &other.sin6_addr, sizeof one.sin6_addr) == 0;
}

// The table's own order depends on addresses, which a run must not.
template <typename Table, typename Handle, typename Wanted>
auto oldest_first(Table& table, Handle Table::mapped_type::* handle, Wanted wanted) {
  std::vector<std::pair<std::uint64_t, Handle>> found;
  for (const auto& [address, state] : table) {
    if (wanted(state)) found.emplace_back(state.serial, state.*handle);
  }
  std::ranges::sort(found);
  std::vector<Handle> handles;
  handles.reserve(found.size());
  for (const auto& each : found) handles.push_back(each.second);
  return handles;
}

}  // namespace

IdState& Connections::add(rdma_cm_id* id) {
  return ids_[id] = {id, ++last_serial_};
}

void Connections::add(ibv_qp* qp, rdma_cm_id* id, bool signals_all) {
  qps_[qp] = {qp, id, ++last_serial_, signals_all};
}

IdState* Connections::find(const rdma_cm_id* id) {
  const auto found = ids_.find(id);
  return found == ids_.end() ? nullptr : &found->second;
}

QpState* Connections::find(const ibv_qp* qp) {
  const auto found = qps_.find(qp);
  return found == qps_.end() ? nullptr : &found->second;
}

void Connections::remove(const rdma_cm_id* id) {
  if (ids_.erase(id) == 0) return;
  set_disconnecting(id, false);
  if (QpState* orphan = find(id->qp); orphan != nullptr && orphan->id == id) orphan->id = nullptr;
}

std::optional<QpState> Connections::remove(const ibv_qp* qp) {
  auto node = qps_.extract(qp);
  if (!node) return std::nullopt;
  return std::move(node.mapped());
}

void Connections::restore(QpState state) {
  if (find(state.id) == nullptr) state.id = nullptr;
  const ibv_qp* qp = state.qp;
  qps_[qp] = std::move(state);
}

void Connections::set_disconnecting(const rdma_cm_id* id, bool disconnecting) {
  if (bench_.watcher == nullptr) return;
  if (disconnecting ? disconnecting_.insert(id).second : disconnecting_.erase(id) != 0)
    bench_.watcher->disconnects_pending(disconnecting_.size());
}

std::vector<rdma_cm_id*> Connections::ids_on(const ibv_context* context) {
  return oldest_first(ids_, &IdState::id, [&](const IdState& state) { return state.id->verbs == context; });
}

std::vector<ibv_qp*> Connections::qps_on(const ibv_context* context) {
  return oldest_first(qps_, &QpState::qp, [&](const QpState& state) { return state.qp->context == context; });
}

bool Connections::any_qp_uses(const ibv_cq* cq) const {
  return std::ranges::any_of(
      qps_, [&](const auto& entry) { return entry.first->send_cq == cq || entry.first->recv_cq == cq; });
}

ibv_qp* Connections::peer_of(const QpState& state) {
  if (state.id == nullptr) return nullptr;
  const rdma_addr& own = state.id->route.addr;
  const auto peers = oldest_first(qps_, &QpState::qp, [&](const QpState& other) {
    return other.id != nullptr && same_address(other.id->route.addr.src_storage, own.dst_storage) &&
           same_address(other.id->route.addr.dst_storage, own.src_storage);
  });
  return peers.empty() ? nullptr : peers.back();
}

void Connections::move_to_error(std::span<ibv_qp* const> qps) {
  if (qps.empty()) return;
  intervene(Depth::inside_libibverbs, [&] {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
    for (ibv_qp* qp : qps) bench_.provider.ibv_modify_qp(qp, &attributes, IBV_QP_STATE);
  });
}

void Connections::disconnect(std::span<rdma_cm_id* const> ids, Qps qps) {
  std::vector<rdma_cm_id*> live;
  for (rdma_cm_id* id : ids) {
    IdState* state = find(id);
    if (state == nullptr || !std::exchange(state->connected, false)) continue;
    // librdmacm would touch the id's QP, which may be on its way out.
    if (id->qp == nullptr || find(id->qp) != nullptr) live.push_back(id);
  }
  if (live.empty()) return;
  const bool spare = qps == Qps::spare && !is_iwarp(live.front()->verbs);
  const Provider& provider = bench_.provider;
  const auto end = spare && !bench_.real ? provider.send_disconnect : provider.rdma_disconnect;
  intervene(spare ? Depth::sparing_qp : Depth::inside_librdmacm, [&] { std::ranges::for_each(live, end); });
}

void Connections::end_destroy() {
  if (--destroys_ == 0) bench_.environment.notify_all(destroyers_);
}

bool Connections::await_destroys() {
  Environment& environment = bench_.environment;
  const Time deadline = environment.now() + std::chrono::seconds(1);
  while (destroys_ > 0 && environment.now() < deadline)
    environment.wait(destroyers_, deadline, {"a destroy", {}});
  return destroys_ == 0;
}

void Connections::await_interventions() {
  while (interventions_ > 0) bench_.environment.wait(destroyers_, never, {"a fault to take effect", {}});
}

}  // namespace verbstorm::interpose
