#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {

struct IdState {
  rdma_cm_id* id = nullptr;
  std::uint64_t serial = 0;
  bool synchronous = false;
  bool connected = false;
  // What faults have made the program believe, though the provider knows better.
  bool removed = false;
  std::optional<rdma_cm_event_type> withheld;  // ADDR_RESOLVED or ROUTE_RESOLVED, which "failed".
  std::uint32_t silenced = 0;                  // A bit for each event type that cannot follow.
};

struct PostedSend {
  std::uint64_t wr_id = 0;
  bool signalled = false;
};

struct QpState {
  ibv_qp* qp = nullptr;
  rdma_cm_id* id = nullptr;
  std::uint64_t serial = 0;
  bool signals_all = false;
  bool failed = false;            // A completion was turned into an error, so all later ones are flushes.
  std::vector<PostedSend> sends;  // Not known to have completed. Kept only while a fault may need them.
};

// The live ids and QPs, and what the pipeline does to them behind the program's back. An object leaves
// before the provider is asked to destroy it, so whatever is found here is safe to use.
class Connections {
 public:
  explicit Connections(Bench& bench) : bench_(bench) {}

  IdState& add(rdma_cm_id* id, bool synchronous);
  void add(ibv_qp* qp, rdma_cm_id* id, bool signals_all);
  IdState* find(const rdma_cm_id* id);
  QpState* find(const ibv_qp* qp);
  void remove(const rdma_cm_id* id);
  std::optional<QpState> remove(const ibv_qp* qp);
  void restore(QpState state);  // The destroy failed.

  // In order of creation.
  std::vector<rdma_cm_id*> ids_on(const ibv_context* context);
  std::vector<ibv_qp*> qps_on(const ibv_context* context);
  [[nodiscard]] bool any_qp_uses(const ibv_cq* cq) const;
  // The other end, if it is in this process.
  ibv_qp* peer_of(const QpState& state);

  // These call the provider. No id or QP is destroyed meanwhile.
  void move_to_error(std::span<ibv_qp* const> qps);
  void disconnect(std::span<rdma_cm_id* const> ids);
  template <typename Action>
  void intervene(Depth depth, Action action) {
    const Intervention guard(*this);
    bench_.in_provider(depth, action);
  }
  // Called before a destroy.
  void await_interventions();

 private:
  class Intervention {
   public:
    explicit Intervention(Connections& owner) : owner_(owner) { ++owner_.interventions_; }
    ~Intervention() {
      if (--owner_.interventions_ == 0) owner_.bench_.environment.notify_all(owner_.destroyers_);
    }

   private:
    Connections& owner_;
  };

  Bench& bench_;
  std::unordered_map<const rdma_cm_id*, IdState> ids_;
  std::unordered_map<const ibv_qp*, QpState> qps_;
  std::uint64_t last_serial_ = 0;
  int interventions_ = 0;
  WaitQueue destroyers_;
};

}  // namespace verbstorm::interpose
