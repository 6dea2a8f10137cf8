// The stand-in's objects and their events. The supervisor fills in the numbers of a new object.
#include <sys/mman.h>
#include <unistd.h>

#include "sim/core/events.hpp"
#include "sim/process/shim/verbs.hpp"

namespace verbstorm::process::shim {
namespace {

template <typename Object, typename... Arguments>
Object* make(Verb verb, Arguments... arguments) {
  auto* object = allocate<Object>();
  if (object == nullptr) return nullptr;
  if (const int error = ask(verb, object, arguments...)) return std::free(object), refuse(error);
  return object;
}

template <typename Object, typename... Arguments>
Object* make_in(ibv_pd* pd, Verb verb, Arguments... arguments) {
  auto* object = make<Object>(verb, pd, arguments...);
  if (object == nullptr) return nullptr;
  object->context = pd->context;
  object->pd = pd;
  return object;
}

int destroy(void* object) {
  const int error = with_errno(ask(Verb::destroy, object));
  if (error == 0) std::free(object);
  return error;
}

template <typename Object, typename Settled>
void await_acks(Object& object, Settled settled) {
  ::pthread_mutex_lock(&object.mutex);
  while (!settled()) ::pthread_cond_wait(&object.cond, &object.mutex);
  ::pthread_mutex_unlock(&object.mutex);
}

template <typename Object>
void count_acks(Object& object, std::uint32_t& acked, unsigned count) {
  ::pthread_mutex_lock(&object.mutex);
  acked += count;
  ::pthread_cond_signal(&object.cond);
  ::pthread_mutex_unlock(&object.mutex);
}

// A driver pins the pages, and so finds out whether they are there.
bool is_mapped(void* address, std::size_t length) {
  const Word start = word(address) & ~Word{4095};
  return kernel(SYS_msync, start, word(address) - start + word(length), MS_ASYNC) != -ENOMEM;
}

ibv_mr* register_memory(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                        std::int64_t access) {
  if (length != 0 && (access & IBV_ACCESS_ON_DEMAND) == 0 && !is_mapped(address, length))
    return refuse(EFAULT);
  auto* mr = make_in<ibv_mr>(pd, Verb::reg_mr, address, length, iova, access);
  if (mr == nullptr) return nullptr;
  mr->addr = address;
  mr->length = length;
  return mr;
}

}  // namespace

void fill_tables(verbs_context& context) {
  ibv_context_ops& ops = context.context.ops;
  ops.alloc_mw = [](ibv_pd* pd, ibv_mw_type type) { return make_in<ibv_mw>(pd, Verb::alloc_mw, type); };
  ops.dealloc_mw = [](ibv_mw* mw) { return destroy(mw); };
  ops.bind_mw = [](ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
    return with_errno(ask(Verb::bind_mw, qp, mw, bind));
  };
  ops.poll_cq = poll_cq;
  ops.req_notify_cq = [](ibv_cq* cq, int solicited) {
    return with_errno(ask(Verb::req_notify_cq, cq, solicited));
  };
  ops.post_send = [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** bad) {
    return with_errno(ask(Verb::post_send, qp, request, bad));
  };
  ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** bad) {
    return with_errno(ask(Verb::post_recv, qp, request, bad));
  };
  ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** bad) {
    return with_errno(ask(Verb::post_srq_recv, srq, request, bad));
  };
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* into) {
  Cq& own = *reinterpret_cast<Cq*>(cq);
  if (self.mailbox->free_polls > 0 && own.empty_at == shared->changes) return --self.mailbox->free_polls, 0;
  const int count = ask(Verb::poll_cq, cq, most, into);
  own.empty_at = count == 0 ? shared->changes : 0;
  return count;
}

ibv_cq* make_cq(ibv_context* context, int size, void* user, ibv_comp_channel* channel, int vector) {
  Cq* cq = make<Cq>(Verb::create_cq, context, size, channel, vector);
  if (cq == nullptr) return nullptr;
  cq->plain.context = context;
  cq->plain.channel = channel;
  cq->plain.cq_context = user;
  if (channel != nullptr) ++channel->refcnt;
  return &cq->plain;
}

ibv_qp* make_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  Qp* made = make<Qp>(Verb::create_qp, pd, attributes);
  if (made == nullptr) return nullptr;
  ibv_qp& qp = made->extended.qp_base;
  qp.context = pd->context;
  qp.qp_context = attributes->qp_context;
  qp.pd = pd;
  qp.send_cq = attributes->send_cq;
  qp.recv_cq = attributes->recv_cq;
  qp.srq = attributes->srq;
  qp.qp_type = attributes->qp_type;
  return &qp;
}

ibv_srq* make_srq(ibv_pd* pd, ibv_srq_init_attr* attributes) {
  Srq* srq = make<Srq>(Verb::create_srq, pd, attributes);
  if (srq == nullptr) return nullptr;
  srq->plain.context = pd->context;
  srq->plain.srq_context = attributes->srq_context;
  srq->plain.pd = pd;
  return &srq->plain;
}

}  // namespace verbstorm::process::shim

using namespace verbstorm;
using namespace verbstorm::process;
using namespace verbstorm::process::shim;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  auto* pd = make<ibv_pd>(Verb::alloc_pd, context);
  if (pd != nullptr) pd->context = context;
  return pd;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  return destroy(pd);
}

ibv_mr*(ibv_reg_mr)(ibv_pd* pd, void* address, std::size_t length, int access) {
  return register_memory(pd, address, length, reinterpret_cast<std::uintptr_t>(address), access);
}

ibv_mr*(ibv_reg_mr_iova)(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova, int access) {
  return register_memory(pd, address, length, iova, access);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova, unsigned access) {
  return register_memory(pd, address, length, iova, access);
}

int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length, int access) {
  if (with_errno(ask(Verb::rereg_mr, mr, flags, pd, address, length, access)) != 0)
    return IBV_REREG_MR_ERR_INPUT;
  if ((flags & IBV_REREG_MR_CHANGE_PD) != 0) mr->pd = pd;
  if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
    mr->addr = address;
    mr->length = length;
  }
  return 0;
}

int ibv_dereg_mr(ibv_mr* mr) {
  return destroy(mr);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  auto* channel = make<ibv_comp_channel>(Verb::create_comp_channel, context);
  if (channel != nullptr) channel->context = context;
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const int descriptor = channel->fd;
  const int error = destroy(channel);
  if (error == 0) ::close(descriptor);
  return error;
}

ibv_cq* ibv_create_cq(ibv_context* context, int size, void* user, ibv_comp_channel* channel, int vector) {
  return make_cq(context, size, user, channel, vector);
}

int ibv_resize_cq(ibv_cq* cq, int size) {
  return with_errno(ask(Verb::resize_cq, cq, size));
}

int ibv_destroy_cq(ibv_cq* cq) {
  if (const int error = with_errno(ask(Verb::destroy, cq))) return error;
  const Cq& own = *reinterpret_cast<Cq*>(cq);
  await_acks(*cq, [&] {
    return cq->comp_events_completed == own.events_fetched &&
           cq->async_events_completed == own.async_events_fetched;
  });
  if (cq->channel != nullptr) --cq->channel->refcnt;
  std::free(cq);
  return 0;
}

// As in the real library, a get is a read: it can be cancelled, interrupted or made non-blocking.
int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** user) {
  Word address = 0;
  if (::read(channel->fd, &address, sizeof address) != sizeof address) return -1;
  ++pointer<Cq>(address)->events_fetched;
  *cq = pointer<ibv_cq>(address);
  *user = (*cq)->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) {
  count_acks(*cq, cq->comp_events_completed, count);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (::read(context->async_fd, event, sizeof *event) != sizeof *event) return -1;
  const ObjectKind kind = element_kind(event->event_type);
  if (kind == ObjectKind::cq) ++reinterpret_cast<Cq*>(event->element.cq)->async_events_fetched;
  if (kind == ObjectKind::qp) ++reinterpret_cast<Qp*>(event->element.qp)->async_events_fetched;
  if (kind == ObjectKind::srq) ++reinterpret_cast<Srq*>(event->element.srq)->async_events_fetched;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  const ObjectKind kind = element_kind(event->event_type);
  const auto& element = event->element;
  if (kind == ObjectKind::cq) count_acks(*element.cq, element.cq->async_events_completed, 1);
  if (kind == ObjectKind::qp) count_acks(*element.qp, element.qp->events_completed, 1);
  if (kind == ObjectKind::srq) count_acks(*element.srq, element.srq->events_completed, 1);
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* attributes) {
  return make_srq(pd, attributes);
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attributes, int mask) {
  return with_errno(ask(Verb::modify_srq, srq, attributes, mask));
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attributes) {
  return with_errno(ask(Verb::query_srq, srq, attributes));
}

int ibv_destroy_srq(ibv_srq* srq) {
  if (const int error = with_errno(ask(Verb::destroy, srq))) return error;
  await_acks(*srq,
             [&] { return srq->events_completed == reinterpret_cast<Srq*>(srq)->async_events_fetched; });
  std::free(srq);
  return 0;
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  return make_qp(pd, attributes);
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  Qp& own = *reinterpret_cast<Qp*>(qp);
  return own.batch != nullptr ? &own.extended : nullptr;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  const int error = with_errno(ask(Verb::modify_qp, qp, attributes, mask));
  if (error == 0 && (mask & IBV_QP_STATE) != 0) qp->state = attributes->qp_state;
  return error;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* initial) {
  if (const int error = with_errno(ask(Verb::query_qp, qp, attributes, mask, initial))) return error;
  initial->qp_context = qp->qp_context;
  initial->send_cq = qp->send_cq;
  initial->recv_cq = qp->recv_cq;
  initial->srq = qp->srq;
  if ((mask & IBV_QP_STATE) != 0) qp->state = attributes->qp_state;
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  if (const int error = with_errno(ask(Verb::destroy, qp))) return error;
  const Qp& own = *reinterpret_cast<Qp*>(qp);
  await_acks(*qp, [&] { return qp->events_completed == own.async_events_fetched; });
  free_batch(own.batch);
  std::free(qp);
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
  return make_in<ibv_ah>(pd, Verb::create_ah, attributes);
}

int ibv_destroy_ah(ibv_ah* ah) {
  return destroy(ah);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
