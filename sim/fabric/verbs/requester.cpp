// The send queue at work. A request crosses the link whole when it falls due, and its answer comes a little
// later. Answers are cumulative, so one that gets through makes up for any that were lost.

#include "sim/core/invariant.hpp"
#include "sim/fabric/cm/cm.hpp"
#include "sim/fabric/verbs/responder.hpp"

namespace verbstorm::fabric {
namespace {

using Stall = Qp::Stall;

constexpr std::uint8_t unlimited_retries = 7;
constexpr std::uint32_t datagram_mtu = 1024;
constexpr std::size_t socket_buffer = 4 << 20;
constexpr Time any_time = never - Duration(1);

void transmit_due(World& world, Qp& qp);
void retry(World& world, Qp& qp);

// The specification's table: 10 us, 20 us, then alternately times 3/2 and 4/3, with 0 the longest.
Duration rnr_delay(std::uint8_t code) {
  const int step = code == 0 ? 32 : code;
  return std::chrono::microseconds(step == 1 ? 10 : (step % 2 == 0 ? 10 : 15) << (step / 2));
}

bool fetches(const Send& request) {
  return request.opcode == IBV_WR_RDMA_READ || request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
         request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool open_local(World& world, const Qp& qp, Send& request, Buffer& buffer) {
  if (request.copy == nullptr) {
    return buffer.open(world, *qp.domain, request.sges(), fetches(request) ? IBV_ACCESS_LOCAL_WRITE : 0);
  }
  buffer.add(request.copy, request.length);
  return true;
}

void await_retry(World& world, Qp& qp) {
  if (qp.retry_timer != 0 || (qp.attributes.timeout == 0 && !world.profile.iwarp)) return;
  const Duration timeout =
      world.profile.iwarp ? tcp_backoff(qp.timeouts) : Duration(std::int64_t{4096} << qp.attributes.timeout);
  world.start<&Qp::retry_timer, retry>(qp, world.environment.now() + timeout);
}

// Something has come back from the peer, and with it word of all that it has done so far.
Time hear_from_peer(World& world, Qp& qp) {
  const Duration latency = world.profile.iwarp ? Duration() : world.data_latency();
  qp.last_answer = std::max(qp.last_answer, world.environment.now() + latency);
  if (std::exchange(qp.answer_lost, false)) {
    for (Send* request = qp.sends.front(); request != qp.unsent; request = request->next) {
      request->answered = std::min(request->answered, qp.last_answer);
    }
  }
  qp.timeouts = 0;
  world.stop(qp.retry_timer);
  return qp.last_answer;
}

void finish(Qp& qp, Send& request, ibv_wc_status status, Time answered) {
  request.status = status;
  request.answered = answered;
  invariant(!request.reported || qp.buffered_bytes >= request.length,
            "a QP counts each byte that it has buffered");
  if (request.reported) qp.buffered_bytes -= request.length;
  qp.unsent = request.next;
  if (status != IBV_WC_SUCCESS) qp.stall = Stall::failed;
}

void finish_locally(World& world, Qp& qp, Send& request, ibv_wc_status status) {
  qp.last_answer = std::max(qp.last_answer, world.environment.now());
  if (status != IBV_WC_SUCCESS) status = world.profile.local_error_status.value_or(status);
  finish(qp, request, status, qp.last_answer);
}

void lose(World& world, Qp& qp) {
  qp.stall = Stall::lost;
  await_retry(world, qp);
}

Qp* reach_peer(World& world, Qp& qp) {
  if (qp.owner->device->cut_off) return nullptr;
  Qp* peer = find_responder(world, qp.route, qp.attributes.dest_qp_num);
  const bool matches = peer != nullptr && peer->qp_type == qp.qp_type;
  return matches && peer->attributes.dest_qp_num == qp.number ? peer : nullptr;
}

void back_off(World& world, Qp& qp, Send& request, const Qp& peer) {
  const Time heard = hear_from_peer(world, qp);
  if (qp.attributes.rnr_retry != unlimited_retries && qp.rnr_naks++ >= qp.attributes.rnr_retry) {
    finish(qp, request, IBV_WC_RNR_RETRY_EXC_ERR, heard);
    return;
  }
  qp.stall = Stall::not_ready;
  world.start<&Qp::retry_timer, retry>(qp, heard + rnr_delay(peer.attributes.min_rnr_timer));
}

void send_reliably(World& world, Qp& qp, Send& request, Buffer& local) {
  Qp* peer = reach_peer(world, qp);
  const bool needs_answer = !world.profile.iwarp || fetches(request);
  const bool answered = peer != nullptr && (!needs_answer || world.topology.carries(qp.route.reversed()));
  if (peer == nullptr || (!answered && fetches(request))) return lose(world, qp);

  const ibv_wc_status status = respond(world, *peer, request, local);
  if (!qp.in(IBV_QPS_RTS)) return;  // It was its own peer.
  if (world.profile.iwarp && needs_answer && status != IBV_WC_SUCCESS)
    return lose(world, qp);  // Until the close.
  if (answered && status == IBV_WC_RNR_RETRY_EXC_ERR) return back_off(world, qp, request, *peer);
  if (answered) {
    qp.rnr_naks = 0;
    return finish(qp, request, needs_answer ? status : IBV_WC_SUCCESS, hear_from_peer(world, qp));
  }
  if (status != IBV_WC_SUCCESS) return lose(world, qp);
  finish(qp, request, IBV_WC_SUCCESS, never);
  qp.answer_lost = true;
  await_retry(world, qp);
}

void send_unreliably(World& world, Qp& qp, Send& request, Buffer& local) {
  if (Qp* peer = reach_peer(world, qp)) respond(world, *peer, request, local);
  if (qp.in(IBV_QPS_RTS)) finish_locally(world, qp, request, IBV_WC_SUCCESS);
}

void send_datagram(World& world, Qp& qp, Send& request, const Buffer& payload) {
  Ah* ah = request.ah.get();
  if (ah == nullptr || ah->domain != qp.domain)
    return finish_locally(world, qp, request, IBV_WC_LOC_QP_OP_ERR);
  if (request.length > datagram_mtu) return finish_locally(world, qp, request, IBV_WC_LOC_LEN_ERR);
  Qp* peer = qp.owner->device->cut_off ? nullptr : find_responder(world, ah->route, request.remote_qp);
  finish_locally(world, qp, request, IBV_WC_SUCCESS);
  if (peer != nullptr) receive_datagram(world, *peer, qp, request, payload);
}

// Either moves `unsent` on, stalls the queue, or puts the QP in error.
void issue(World& world, Qp& qp, Send& request) {
  if (request.opcode == IBV_WR_BIND_MW) {
    return finish_locally(world, qp, request, bind_window(qp, request) ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR);
  }
  if (request.opcode == IBV_WR_LOCAL_INV) {
    const bool done = invalidate(world, qp, request.immediate);
    return finish_locally(world, qp, request, done ? IBV_WC_SUCCESS : IBV_WC_LOC_QP_OP_ERR);
  }
  // The copy has taken the place of the scatter entries, so the answer has nowhere to go.
  if (fetches(request) && request.copy != nullptr) {
    return finish(qp, request, IBV_WC_LOC_PROT_ERR, hear_from_peer(world, qp));
  }
  Buffer local;
  if (!open_local(world, qp, request, local)) return finish_locally(world, qp, request, IBV_WC_LOC_PROT_ERR);
  if (qp.datagram) return send_datagram(world, qp, request, local);

  qp.unreliable ? send_unreliably(world, qp, request, local) : send_reliably(world, qp, request, local);
}

void reap_due(World& world, Qp& qp);

// Completes what has been answered by `horizon`. An unsignalled request needs no timer: nobody can tell that
// it is still here.
void reap(World& world, Qp& qp, Time horizon) {
  while (qp.in(IBV_QPS_RTS) && qp.sends.front() != qp.unsent && qp.sends.front()->answered <= horizon) {
    Send& request = qp.sends.pop();
    const ibv_wc_status status = request.status;
    if (!request.reported) complete_send(world, qp, request, status);
    release(world, request);
    if (status != IBV_WC_SUCCESS) world.profile.iwarp ? end_stream(world, qp) : enter_error(world, qp);
  }
  if (!qp.in(IBV_QPS_RTS) || qp.answer_timer != 0) return;
  Time due{};  // Requests complete in order, even where loss has reordered their answers.
  for (Send* request = qp.sends.front(); request != qp.unsent && request->answered != never;
       request = request->next) {
    due = std::max(due, request->answered);
    if ((request->flags & IBV_SEND_SIGNALED) != 0 || request->status != IBV_WC_SUCCESS) {
      return world.start<&Qp::answer_timer, reap_due>(qp, due);
    }
  }
}

void reap_due(World& world, Qp& qp) {
  reap(world, qp, world.environment.now());
}

// While a stream is stuck, its socket takes the payload, and the request completes all the same.
void fill_socket(World& world, Qp& qp) {
  for (Send* request = qp.unsent; request != nullptr; request = request->next) {
    if (request->reported) continue;
    Buffer payload;
    if (fetches(*request) || qp.buffered_bytes + request->length > socket_buffer) return;
    if (!open_local(world, qp, *request, payload)) return;
    if (request->copy == nullptr && request->length != 0) {
      request->copy = static_cast<std::byte*>(world.arena.take(request->length));
      Buffer(request->copy, request->length).write(payload);
    }
    qp.buffered_bytes += request->length;
    request->reported = true;
    complete_send(world, qp, *request, IBV_WC_SUCCESS);
  }
}

void transmit(World& world, Qp& qp, Time horizon) {
  while (qp.unsent != nullptr && qp.stall == Stall::none && qp.unsent->due <= horizon) {
    issue(world, qp, *qp.unsent);
  }
  reap(world, qp, horizon);
  ring_doorbell(world, qp);
}

void transmit_due(World& world, Qp& qp) {
  transmit(world, qp, world.environment.now());
}

bool may_retry(const Profile& profile, Qp& qp) {
  if (profile.iwarp) return qp.timeouts++ < tcp_retries;
  if (profile.seven_retries_is_for_ever && qp.attributes.retry_cnt == unlimited_retries) return true;
  return qp.timeouts++ < qp.attributes.retry_cnt;
}

void give_up(World& world, Qp& qp) {
  Send* oldest = qp.sends.front();
  while (oldest != nullptr && oldest->answered != never) oldest = oldest->next;
  if (oldest != nullptr && !world.profile.iwarp) {
    oldest->status = IBV_WC_RETRY_EXC_ERR;
    oldest->answered = world.environment.now();
  }
  enter_error(world, qp);
}

void retry(World& world, Qp& qp) {
  if (qp.stall != Stall::not_ready && !may_retry(world.profile, qp)) return give_up(world, qp);
  if (qp.answer_lost) {
    if (reach_peer(world, qp) != nullptr && world.topology.carries(qp.route.reversed())) {
      hear_from_peer(world, qp);
    } else {
      await_retry(world, qp);
    }
  }
  if (qp.stall != Stall::failed) qp.stall = Stall::none;
  transmit_due(world, qp);
}

}  // namespace

void ring_doorbell(World& world, Qp& qp) {
  if (qp.unsent == nullptr) return;
  if (qp.stall == Stall::none && qp.transmit_timer == 0) {
    world.start<&Qp::transmit_timer, transmit_due>(qp, qp.unsent->due);
  } else if (qp.stall == Stall::lost && world.profile.iwarp) {
    fill_socket(world, qp);
  }
}

void catch_up(World& world, Qp& qp) {
  transmit(world, qp, any_time);
}

}  // namespace verbstorm::fabric
