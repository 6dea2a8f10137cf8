#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {

struct IdState {
  rdma_cm_id* id = nullptr;
  std::uint64_t serial = 0;
  bool passive = false;
  bool unaccepted = false;  // The kernel tells such a request's id of nothing that happens to its device.
  bool bound = false;       // It had its device before any address was resolved.
  bool connected = false;
  bool ended = false;  // It has had its DISCONNECTED.
  // What faults have made the program believe, though the provider knows better.
  bool removed = false;
  std::optional<rdma_cm_event_type> withheld;  // ADDR_RESOLVED or ROUTE_RESOLVED, which "failed",
  ibv_context* hidden_device = nullptr;        // and what the first of those had put on the id.
  ibv_pd* hidden_pd = nullptr;
  std::uint32_t silenced = 0;  // A bit for each event type that cannot follow.
};

struct PostedSend {
  std::uint64_t wr_id = 0;
  bool signalled = false;
  ibv_wr_opcode opcode = IBV_WR_SEND;
};

struct QpState {
  ibv_qp* qp = nullptr;
  rdma_cm_id* id = nullptr;
  std::uint64_t serial = 0;
  bool signals_all = false;
  bool failed = false;            // A completion was turned into an error, so all later ones are flushes.
  bool awaits_event = false;      // Its completions follow from a CM event that the program has yet to fetch.
  bool peer_left = false;         // So whatever the peer sent is in the CQ by now.
  std::vector<PostedSend> sends;  // Not known to have completed. Kept only while a fault may need them.
};

// The live ids and QPs, and what the pipeline does to them behind the program's back. An object leaves
// before the provider is asked to destroy it, so whatever is found here is safe to use.
class Connections {
 public:
  explicit Connections(Bench& bench) : bench_(bench) {}

  IdState& add(rdma_cm_id* id);
  void add(ibv_qp* qp, rdma_cm_id* id, bool signals_all);
  IdState* find(const rdma_cm_id* id);
  QpState* find(const ibv_qp* qp);
  // The QP of the id, if it is live.
  QpState* qp_of(const rdma_cm_id* id) { return find(id->qp); }
  void remove(const rdma_cm_id* id);
  std::optional<QpState> remove(const ibv_qp* qp);
  void restore(QpState state);  // The destroy failed.

  // Whether the program has disconnected the id, and the provider owes it the event.
  void set_disconnecting(const rdma_cm_id* id, bool disconnecting);

  // In order of creation.
  std::vector<rdma_cm_id*> ids_on(const ibv_context* context);
  std::vector<ibv_qp*> qps_on(const ibv_context* context);
  [[nodiscard]] bool any_qp_uses(const ibv_cq* cq) const;
  // The other end, if it is in this process.
  ibv_qp* peer_of(const QpState& state);

  // These call the provider. No id or QP is destroyed meanwhile.
  void move_to_error(std::span<ibv_qp* const> qps);
  // On iWARP the QP goes with its connection either way.
  enum class Qps : std::uint8_t { flush, spare };
  void disconnect(std::span<rdma_cm_id* const> ids, Qps qps);
  template <typename Action>
  void intervene(Depth depth, Action action) {
    const Intervention guard(*this);
    bench_.in_provider(depth, action);
  }
  // Called before a destroy.
  void await_interventions();
  // Around the destroy of a QP, during which its id still points at it.
  void begin_destroy() { ++destroys_; }
  void end_destroy();
  // False if one takes so long that it must be waiting for the program.
  bool await_destroys();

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
  std::unordered_set<const rdma_cm_id*> disconnecting_;
  std::uint64_t last_serial_ = 0;
  int interventions_ = 0;
  int destroys_ = 0;
  WaitQueue destroyers_;
};

}  // namespace verbstorm::interpose
