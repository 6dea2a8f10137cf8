#pragma once

#include "sim/checks/inspection.hpp"

namespace verbstorm::checks {

using Hook = void (*)(Inspection&);
using Ops = std::initializer_list<Op>;

// The functions that destroy their first argument.
inline constexpr Ops destroying_ops = {
    Op::ibv_close_device, Op::ibv_dealloc_pd,           Op::ibv_dereg_mr,
    Op::ibv_dealloc_mw,   Op::ibv_destroy_cq,           Op::ibv_destroy_srq,
    Op::ibv_destroy_qp,   Op::ibv_destroy_ah,           Op::rdma_destroy_id,
    Op::rdma_destroy_ep,  Op::ibv_destroy_comp_channel, Op::rdma_destroy_event_channel};

// Who cares about which call, so that a call pays for those alone. Rules see the program's calls; trackers
// keep the ledger, and also see the calls that librdmacm makes for itself. On either side of the provider
// the rules run first, so they see the ledger as the call found it, or as the trackers before left it.
struct Table {
  struct Hooks {
    std::vector<Hook> rules;
    std::vector<Hook> trackers;
  };
  struct Row {
    Hooks before;
    Hooks after;
    bool destroys = false;
  };

  void before(Ops ops, Hook rule);
  void after(Ops ops, Hook rule);
  void track_before(Ops ops, Hook tracker);
  void track_after(Ops ops, Hook tracker);

  std::array<Row, op_count> rows;
  // For each failed completion of a known QP, and each successful one of a `send` whose buffer is watched.
  std::vector<void (*)(Inspection&, Object& qp, const ibv_wc&, const Request* send)> on_completion;
  std::vector<void (*)(Records&)> on_finish;
  std::vector<void (*)(Records&, std::vector<std::string>& lines)> on_hang;
};

const Table& table();

// Each file in rules/ defines the function of its own name. To add a check, add its file and a line here.
#define VERBSTORM_RULES(X) \
  X(cm_arguments)          \
  X(dangling_qp)           \
  X(library_objects)       \
  X(destroy_order)         \
  X(acks)                  \
  X(leaks)                 \
  X(forked_child)          \
  X(qp_state)              \
  X(queue_limits)          \
  X(scatter_entries)       \
  X(outstanding_work)      \
  X(cq_overrun)            \
  X(stalls)                \
  X(brackets)              \
  X(buffer_changes)

namespace rules {
#define VERBSTORM_DECLARE(name) void name(Table& table);
VERBSTORM_RULES(VERBSTORM_DECLARE)
#undef VERBSTORM_DECLARE
}  // namespace rules

}  // namespace verbstorm::checks
