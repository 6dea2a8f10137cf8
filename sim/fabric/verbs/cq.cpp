// Completion queues and their channels.

#include "sim/fabric/verbs/verbs.hpp"

namespace verbstorm::fabric {
namespace {

ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ:
      return IBV_WC_RDMA_READ;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return IBV_WC_COMP_SWAP;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return IBV_WC_FETCH_ADD;
    case IBV_WR_LOCAL_INV:
      return IBV_WC_LOCAL_INV;
    case IBV_WR_BIND_MW:
      return IBV_WC_BIND_MW;
    default:
      return IBV_WC_SEND;
  }
}

// The junk is the kind that misleads: a send reads as a receive with immediate data, and the reverse.
void spoil(const Profile& profile, ibv_wc& wc) {
  ibv_wc spoilt{.wr_id = wc.wr_id, .status = wc.status, .qp_num = wc.qp_num};
  if (profile.error_fields == Profile::ErrorFields::opcode_kept) spoilt.opcode = wc.opcode;
  if (profile.error_fields == Profile::ErrorFields::junk) {
    spoilt.opcode = (wc.opcode & IBV_WC_RECV) != 0 ? IBV_WC_RDMA_WRITE : IBV_WC_RECV_RDMA_WITH_IMM;
    spoilt.byte_len = spoilt.imm_data = spoilt.src_qp = 0xa5a5a5a5;
    spoilt.wc_flags = IBV_WC_WITH_IMM;
    spoilt.pkey_index = spoilt.slid = 0xa5a5;
  }
  wc = spoilt;
}

void signal_channel(World& world, Cq& cq) {
  cq.armed = Cq::Armed::no;
  if (cq.notifies == nullptr) return;
  cq.notifies->events.push(*new (world.arena.take(sizeof(CqEvent))) CqEvent{nullptr, &cq});
  world.set_ready(cq.notifies->signal, true);
}

void update_readiness(World& world, CompChannel& channel) {
  if (channel.events.empty() && channel.owner->error == 0) world.set_ready(channel.signal, false);
}

void overflow(World& world, Cq& cq, Qp& qp) {
  if (!cq.overrun) raise(world, cq, IBV_EVENT_CQ_ERR);
  if (!world.profile.overrun_is_fatal) return;
  cq.overrun = true;
  if (qp.in(IBV_QPS_ERR)) return;
  raise(world, qp, IBV_EVENT_QP_FATAL);
  enter_error(world, qp);
}

void add(World& world, Cq& cq, const Completion& completion, bool solicited) {
  if (cq.overrun || cq.completions.size() >= cq.capacity) {
    overflow(world, cq, *completion.qp);
    return;
  }
  auto& added = *new (world.arena.take(sizeof(Completion))) Completion(completion);
  cq.completions.push(added);
  const bool failed = added.wc.status != IBV_WC_SUCCESS;
  if (failed) spoil(world.profile, added.wc);
  const bool urgent = (solicited || failed) && !world.profile.ignores_solicited;
  if (cq.armed == Cq::Armed::any || (cq.armed == Cq::Armed::solicited && urgent)) signal_channel(world, cq);
}

bool is_valid_size(const Profile& profile, int size) {
  return size > 0 && static_cast<std::uint32_t>(size) <= profile.max_cqe;
}

void set_size(const Profile& profile, Cq& cq, int size) {
  cq.capacity = queue_size(profile, static_cast<std::uint32_t>(size));
  cq.cqe = static_cast<int>(cq.capacity);
}

}  // namespace

std::uint32_t queue_size(const Profile& profile, std::uint32_t requested) {
  switch (profile.rounding) {
    case Profile::Rounding::power_of_two:
      return requested == 0 ? 0 : std::bit_ceil(requested);
    case Profile::Rounding::power_of_two_less_one:
      return std::bit_ceil(requested + 1) - 1;
    default:
      return requested;
  }
}

ibv_comp_channel* create_comp_channel(World& world, Context& context) {
  if (context.error != 0) return refuse(context.error);
  const int descriptor = world.environment.open_signal();
  if (descriptor < 0) return refuse(EMFILE);
  CompChannel& channel = create_child(world.comp_channels, context);
  channel.fd = descriptor;
  world.adopt(channel.signal, descriptor);
  return &channel;
}

int destroy_comp_channel(World& world, CompChannel& channel) {
  if (channel.users != 0) return EBUSY;
  world.close(channel.signal);
  destroy_child(world.comp_channels, channel);
  return 0;  // Closing a descriptor needs no device.
}

ibv_cq* create_cq(World& world, Context& context, int size, void* user, CompChannel* channel, int vector) {
  if (context.error != 0) return refuse(context.error);
  if (!is_valid_size(world.profile, size) || vector < 0 || vector >= context.context.num_comp_vectors) {
    return refuse(EINVAL);
  }
  if (channel != nullptr && channel->owner != &context) return refuse(EBADF);
  Cq& cq = create_child(world.cqs, context);
  cq.channel = cq.notifies = channel;
  cq.cq_context = user;
  cq.handle = cq.index;
  set_size(world.profile, cq, size);
  if (channel != nullptr) channel->refcnt = static_cast<int>(++channel->users);
  return &cq;
}

int resize_cq(World& world, Cq& cq, int size) {
  if (cq.owner->error != 0) return cq.owner->error;
  if (world.profile.iwarp) return EOPNOTSUPP;
  if (!is_valid_size(world.profile, size) || static_cast<std::uint32_t>(size) < cq.completions.size()) {
    return EINVAL;
  }
  set_size(world.profile, cq, size);
  return 0;
}

int destroy_cq(World& world, Cq& cq) {
  if (cq.users != 0) return busy(cq);
  cq.life = Pooled::Life::closing;
  while (!cq.completions.empty()) world.arena.give(&cq.completions.pop(), sizeof(Completion));
  CompChannel* channel = cq.notifies;
  if (channel != nullptr && !channel->events.empty()) {
    channel->events.extract_if([&](const CqEvent& event) { return event.cq == &cq; },
                               [&](CqEvent& event) { world.arena.give(&event, sizeof event); });
    update_readiness(world, *channel);
  }
  settle_async_events(world, *cq.owner, cq.async_events);
  if (cq.owner->error == 0) world.await_acks(cq.cq_events, "the ack of a CQ event");
  if (channel != nullptr) channel->refcnt = static_cast<int>(--channel->users);
  return destroy_child(world.cqs, cq);
}

int poll_cq(World& world, Cq& cq, int most, ibv_wc* into) {
  if (cq.overrun) return -EOVERFLOW;
  int count = 0;
  for (; count < most && !cq.completions.empty(); ++count) {
    Completion& completion = cq.completions.pop();
    into[count] = completion.wc;
    if (completion.retired != nullptr) *completion.retired = completion.sequence;
    world.arena.give(&completion, sizeof completion);
  }
  return count;
}

int req_notify_cq(World& /*world*/, Cq& cq, int solicited_only) {
  if (cq.owner->error != 0) return cq.owner->error;
  cq.armed = std::max(cq.armed, solicited_only != 0 ? Cq::Armed::solicited : Cq::Armed::any);
  return 0;
}

int get_cq_event(World& world, CompChannel& channel, ibv_cq*& cq, void*& user) {
  if (const int error = world.await_event(channel, channel.owner->error, "a CQ event")) return error;
  CqEvent& event = channel.events.pop();
  ++event.cq->cq_events.fetched;
  cq = event.cq;
  user = event.cq->cq_context;
  world.arena.give(&event, sizeof event);
  update_readiness(world, channel);
  return 0;
}

void ack_cq_events(World& world, ibv_cq* cq, unsigned count) {
  auto* queue = static_cast<Cq*>(cq);
  if (queue == nullptr || queue->life == Pooled::Life::free) return;
  queue->comp_events_completed = queue->cq_events.acked += count;
  if (!queue->live()) world.wake(world.sleepers);
}

void complete_send(World& world, Qp& qp, const Send& request, ibv_wc_status status) {
  const bool by_poll = world.profile.slots_freed_by_poll;
  if (!by_poll) qp.send_slots.retired = request.sequence;
  if (status == IBV_WC_SUCCESS && (request.flags & IBV_SEND_SIGNALED) == 0) return;
  const ibv_wc wc{.wr_id = request.wr_id,
                  .status = status,
                  .opcode = completion_opcode(request.opcode),
                  .byte_len = request.length,
                  .qp_num = qp.number};
  add(world, *qp.sends_to, {nullptr, wc, &qp, by_poll ? &qp.send_slots.retired : nullptr, request.sequence},
      false);
}

void complete_receive(World& world, Qp& qp, Receive& request, ibv_wc wc, bool solicited) {
  const bool by_poll = world.profile.slots_freed_by_poll;
  if (!by_poll) qp.receive_slots.retired = request.sequence;
  wc.wr_id = request.wr_id;
  wc.qp_num = qp.number;
  wc.wc_flags |= world.profile.receive_flags;
  add(world, *qp.receives_to,
      {nullptr, wc, &qp, by_poll ? &qp.receive_slots.retired : nullptr, request.sequence}, solicited);
  release(world, request);
}

void purge_completions(World& world, Qp& qp) {
  for (Cq* cq : {qp.sends_to, qp.receives_to}) {
    cq->completions.extract_if(
        [&](const Completion& completion) { return completion.qp == &qp; },
        [&](Completion& completion) { world.arena.give(&completion, sizeof completion); });
  }
}

}  // namespace verbstorm::fabric
