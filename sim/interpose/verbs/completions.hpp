#pragma once

#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "sim/interpose/raiser.hpp"
#include "sim/interpose/verbs/cq_events.hpp"

namespace verbstorm::interpose {

// Faults on completions, with their consequences.
//
// A completion that is to have failed really succeeded, and so may the requests behind it. From then on the
// QP is in error and each of those reads as flushed, in order, the unsignalled ones included. That is what
// hardware reports when the data arrives but its acknowledgement does not.
class Completions {
 public:
  Completions(Bench& bench, Injector& injector, Connections& connections, Raiser& raiser,
              AsyncEvents& async_events, CqEvents& cq_events)
      : bench_(bench),
        injector_(injector),
        connections_(connections),
        raiser_(raiser),
        async_events_(async_events),
        cq_events_(cq_events) {}

  // Until then, polls and posts go straight through.
  void activate() { active_ = true; }
  // From now on, some may be held back.
  void expect_holding();
  [[nodiscard]] bool active() const { return active_; }

  void poll(Invocation& call);
  void poll_extended(Invocation& call, ibv_cq_ex* cq);
  void posted(const ibv_qp* qp, const ibv_send_wr* chain);
  // Takes back the end of a chain that was noted as posted.
  void refused(const ibv_qp* qp, const ibv_send_wr* chain);
  void reset(const ibv_qp* qp);
  // Its completions are seen one by one, so none can be put aside.
  void made_extended(const ibv_cq* cq) { backlogs_[cq].extended = true; }

  // The QP's completions wait for a CM event that the program has yet to fetch, until resume().
  void suspend(QpState& state);
  void resume(QpState& state);
  // What the peer sent before it left cannot come after its DISCONNECTED.
  void peer_left(QpState& state);

  // Before each is destroyed.
  void retire(const ibv_qp* qp);
  void retire(const ibv_cq* cq) { backlogs_.erase(cq); }

 private:
  struct Waiting {
    ibv_wc completion;
    bool forged = false;
    Gates gates;
  };
  struct Backlog {
    std::deque<Waiting> waiting;
    std::vector<ibv_wc> suspended;  // No fault has seen these yet.
    bool extended = false;
    bool fetching = false;  // Two at once could change the order.
    [[nodiscard]] bool has_ready() const { return !waiting.empty() && all_open(waiting.front().gates); }
  };

  // What a completion's faults leave to be done, once the lock can be given up.
  struct Aftermath {
    Victim victim;
    ibv_qp* qp = nullptr;
    ibv_wc_status status = IBV_WC_SUCCESS;
    Strikes pauses;  // Delays that hold the polling thread instead of the completion.
  };
  struct Outcome {
    bool forged = false;
    Strikes delays;
    Victim victim;
  };

  // Fills the CQ's backlog up to the size of `scratch`. Returns 0 or the errno of the provider's poll.
  int fetch(ibv_cq* cq, std::span<ibv_wc> scratch, std::vector<Aftermath>& aftermath);
  bool has_only_held(ibv_cq* cq);
  Outcome judge(ibv_wc& completion, QpState& state, std::optional<ibv_wr_opcode> opcode,
                std::vector<Aftermath>& aftermath);
  void screen(ibv_cq* cq, ibv_wc completion, std::vector<Aftermath>& aftermath);
  std::optional<ibv_wr_opcode> settle_sends(QpState& state, const ibv_wc& completion, Backlog& backlog);
  void carry_out(const Aftermath& aftermath);
  void flush_trailing_sends(const QpState& state);
  void gate_opened(ibv_cq* cq);

  Bench& bench_;
  Injector& injector_;
  Connections& connections_;
  Raiser& raiser_;
  AsyncEvents& async_events_;
  CqEvents& cq_events_;
  bool active_ = false;
  std::unordered_map<const ibv_cq*, Backlog> backlogs_;
  WaitQueue fetchers_;
};

}  // namespace verbstorm::interpose
