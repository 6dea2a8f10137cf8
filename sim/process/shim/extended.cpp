// Extended CQs and QPs, in terms of plain polls and posts.
#include <cstring>

#include "sim/process/shim/verbs.hpp"

namespace verbstorm::process::shim {

// The requests between ibv_wr_start and ibv_wr_complete. Each owns its scatter list and its inline data.
struct Batch {
  pthread_mutex_t lock;
  ibv_send_wr* first;
  ibv_send_wr* last;
  int error;
};

namespace {

const ibv_wc& current(ibv_cq_ex* cq) {
  return reinterpret_cast<Cq*>(cq)->current;
}

int poll_next(ibv_cq_ex* cq) {
  ibv_wc& wc = reinterpret_cast<Cq*>(cq)->current;
  const int count = poll_cq(ibv_cq_ex_to_cq(cq), 1, &wc);
  if (count <= 0) return count == 0 ? ENOENT : -count;
  cq->status = wc.status;
  cq->wr_id = wc.wr_id;
  return 0;
}

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  if (is_iwarp() || (attributes->wc_flags & ~std::uint64_t{IBV_WC_STANDARD_FLAGS}) != 0)
    return refuse(EOPNOTSUPP);
  if ((attributes->comp_mask & ~unsigned{IBV_CQ_INIT_ATTR_MASK_FLAGS}) != 0) return refuse(EOPNOTSUPP);
  if (attributes->comp_mask != 0 && (attributes->flags & ~unsigned{IBV_CREATE_CQ_ATTR_SINGLE_THREADED}) != 0)
    return refuse(EOPNOTSUPP);
  auto* cq =
      reinterpret_cast<ibv_cq_ex*>(make_cq(context, static_cast<int>(attributes->cqe), attributes->cq_context,
                                           attributes->channel, static_cast<int>(attributes->comp_vector)));
  if (cq == nullptr) return nullptr;
  // The queue is locked from a successful start to the end. Acks have its mutex, so this takes another.
  cq->start_poll = [](ibv_cq_ex* own, ibv_poll_cq_attr* /*attributes*/) {
    pthread_mutex_t& lock = reinterpret_cast<Cq*>(own)->polling;
    ::pthread_mutex_lock(&lock);
    const int error = poll_next(own);
    if (error != 0) ::pthread_mutex_unlock(&lock);
    return error;
  };
  cq->next_poll = poll_next;
  cq->end_poll = [](ibv_cq_ex* own) { ::pthread_mutex_unlock(&reinterpret_cast<Cq*>(own)->polling); };
  cq->read_opcode = [](ibv_cq_ex* own) { return current(own).opcode; };
  cq->read_vendor_err = [](ibv_cq_ex* own) { return current(own).vendor_err; };
  cq->read_byte_len = [](ibv_cq_ex* own) { return current(own).byte_len; };
  cq->read_imm_data = [](ibv_cq_ex* own) { return current(own).imm_data; };
  cq->read_qp_num = [](ibv_cq_ex* own) { return current(own).qp_num; };
  cq->read_src_qp = [](ibv_cq_ex* own) { return current(own).src_qp; };
  cq->read_wc_flags = [](ibv_cq_ex* own) { return current(own).wc_flags; };
  cq->read_slid = [](ibv_cq_ex* own) { return std::uint32_t{current(own).slid}; };
  cq->read_sl = [](ibv_cq_ex* own) { return current(own).sl; };
  cq->read_dlid_path_bits = [](ibv_cq_ex* own) { return current(own).dlid_path_bits; };
  return cq;
}

Batch& batch_of(ibv_qp_ex* qp) {
  return *reinterpret_cast<Qp*>(qp)->batch;
}

// Once the batch has failed, what the program goes on to write is thrown away.
ibv_send_wr& last_request(ibv_qp_ex* qp) {
  static ibv_send_wr discarded;
  Batch& batch = batch_of(qp);
  if (batch.last == nullptr && batch.error == 0) batch.error = EINVAL;
  return batch.error == 0 ? *batch.last : discarded;
}

ibv_send_wr& begin_request(ibv_qp_ex* qp, ibv_wr_opcode opcode, __be32 immediate = 0) {
  Batch& batch = batch_of(qp);
  if (auto* request = allocate<ibv_send_wr>()) {
    *request = {
        .wr_id = qp->wr_id, .opcode = opcode, .send_flags = qp->wr_flags & ~unsigned{IBV_SEND_INLINE}};
    request->imm_data = immediate;
    (batch.last != nullptr ? batch.last->next : batch.first) = request;
    batch.last = request;
  } else {
    batch.error = ENOMEM;
  }
  return last_request(qp);
}

ibv_sge* give_list(ibv_qp_ex* qp, std::size_t count, std::size_t extra_bytes) {
  ibv_send_wr& request = last_request(qp);
  if (batch_of(qp).error != 0) return nullptr;
  std::free(request.sg_list);
  request.sg_list = allocate<ibv_sge>(count + extra_bytes / sizeof(ibv_sge) + 1);
  request.num_sge = static_cast<int>(count);
  if (request.sg_list == nullptr) batch_of(qp).error = ENOMEM;
  return request.sg_list;
}

void set_list(ibv_qp_ex* qp, std::size_t count, const ibv_sge* sges) {
  if (ibv_sge* list = give_list(qp, count, 0); list != nullptr && count != 0)
    std::memcpy(list, sges, count * sizeof *sges);
}

void set_inline(ibv_qp_ex* qp, std::size_t count, const ibv_data_buf* buffers) {
  std::size_t length = 0;
  for (std::size_t index = 0; index < count; ++index) length += buffers[index].length;
  ibv_sge* list = give_list(qp, 1, length);
  if (list == nullptr) return;
  *list = {reinterpret_cast<std::uintptr_t>(list + 1), static_cast<std::uint32_t>(length), 0};
  auto* into = reinterpret_cast<char*>(list + 1);
  for (std::size_t index = 0; index < count; into += buffers[index++].length)
    std::memcpy(into, buffers[index].addr, buffers[index].length);
  last_request(qp).send_flags |= IBV_SEND_INLINE;
}

void discard(Batch& batch) {
  while (ibv_send_wr* request = batch.first) {
    batch.first = request->next;
    std::free(request->sg_list);
    std::free(request);
  }
  batch.last = nullptr;
  batch.error = 0;
}

void end_batch(ibv_qp_ex* qp) {
  discard(batch_of(qp));
  ::pthread_mutex_unlock(&batch_of(qp).lock);
}

int complete_batch(ibv_qp_ex* qp) {
  const Batch& batch = batch_of(qp);
  constexpr bool all_or_nothing = true;
  int error = batch.error;
  if (error == 0 && batch.first != nullptr)
    error = ask(Verb::post_send, qp, batch.first, nullptr, all_or_nothing);
  end_batch(qp);
  return error;
}

void fill_builders(ibv_qp_ex& table) {
  using Key = std::uint32_t;
  using Number = std::uint64_t;
  table.wr_start = [](ibv_qp_ex* qp) { ::pthread_mutex_lock(&batch_of(qp).lock); };
  table.wr_complete = complete_batch;
  table.wr_abort = end_batch;
  table.wr_send = [](ibv_qp_ex* qp) { begin_request(qp, IBV_WR_SEND); };
  table.wr_send_imm = [](ibv_qp_ex* qp, __be32 data) { begin_request(qp, IBV_WR_SEND_WITH_IMM, data); };
  table.wr_send_inv = [](ibv_qp_ex* qp, Key key) { begin_request(qp, IBV_WR_SEND_WITH_INV, key); };
  table.wr_local_inv = [](ibv_qp_ex* qp, Key key) { begin_request(qp, IBV_WR_LOCAL_INV, key); };
  table.wr_rdma_read = [](ibv_qp_ex* qp, Key key, Number address) {
    begin_request(qp, IBV_WR_RDMA_READ).wr.rdma = {address, key};
  };
  table.wr_rdma_write = [](ibv_qp_ex* qp, Key key, Number address) {
    begin_request(qp, IBV_WR_RDMA_WRITE).wr.rdma = {address, key};
  };
  table.wr_rdma_write_imm = [](ibv_qp_ex* qp, Key key, Number address, __be32 data) {
    begin_request(qp, IBV_WR_RDMA_WRITE_WITH_IMM, data).wr.rdma = {address, key};
  };
  table.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, Key key, Number address, Number compare, Number swap) {
    begin_request(qp, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, key};
  };
  table.wr_atomic_fetch_add = [](ibv_qp_ex* qp, Key key, Number address, Number add) {
    begin_request(qp, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, add, 0, key};
  };
  table.wr_bind_mw = [](ibv_qp_ex* qp, ibv_mw* mw, Key key, const ibv_mw_bind_info* bind) {
    begin_request(qp, IBV_WR_BIND_MW).bind_mw = {mw, key, *bind};
  };
  table.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, std::uint32_t number, Key key) {
    last_request(qp).wr.ud = {ah, number, key};
  };
  table.wr_set_sge_list = set_list;
  table.wr_set_sge = [](ibv_qp_ex* qp, Key key, Number address, std::uint32_t length) {
    const ibv_sge sge{address, length, key};
    set_list(qp, 1, &sge);
  };
  table.wr_set_inline_data_list = set_inline;
  table.wr_set_inline_data = [](ibv_qp_ex* qp, void* address, std::size_t length) {
    const ibv_data_buf buffer{address, length};
    set_inline(qp, 1, &buffer);
  };
}

std::uint64_t operations_of(ibv_qp_type type) {
  constexpr std::uint64_t datagram = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  constexpr std::uint64_t unreliable = datagram | IBV_QP_EX_WITH_RDMA_WRITE |
                                       IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_BIND_MW |
                                       IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
  if (type == IBV_QPT_UD) return datagram;
  if (type == IBV_QPT_UC) return unreliable;
  return unreliable | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
         IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
}

ibv_qp* create_qp_ex(ibv_context* /*context*/, ibv_qp_init_attr_ex* attributes) {
  const std::uint32_t mask = attributes->comp_mask;
  const bool builds = (mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
  constexpr unsigned known =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (is_iwarp() || (mask & ~known) != 0 ||
      ((mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) != 0 && attributes->create_flags != 0) ||
      (builds && (attributes->send_ops_flags & ~operations_of(attributes->qp_type)) != 0)) {
    return refuse(EOPNOTSUPP);
  }
  if ((mask & IBV_QP_INIT_ATTR_PD) == 0) return refuse(EINVAL);
  Batch* batch = builds ? allocate<Batch>() : nullptr;
  if (builds && batch == nullptr) return nullptr;
  // The extended attributes begin with the plain ones.
  ibv_qp* qp = make_qp(attributes->pd, reinterpret_cast<ibv_qp_init_attr*>(attributes));
  if (qp == nullptr) return std::free(batch), nullptr;
  reinterpret_cast<Qp*>(qp)->batch = batch;
  if (builds) fill_builders(reinterpret_cast<Qp*>(qp)->extended);
  return qp;
}

ibv_srq* create_srq_ex(ibv_context* /*context*/, ibv_srq_init_attr_ex* attributes) {
  const std::uint32_t mask = attributes->comp_mask;
  if ((mask & ~unsigned{IBV_SRQ_INIT_ATTR_TYPE}) != IBV_SRQ_INIT_ATTR_PD ||
      ((mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 && attributes->srq_type != IBV_SRQT_BASIC)) {
    return refuse(EOPNOTSUPP);
  }
  return make_srq(attributes->pd, reinterpret_cast<ibv_srq_init_attr*>(attributes));
}

}  // namespace

void fill_extended_tables(verbs_context& context) {
  context.create_cq_ex = create_cq_ex;
  context.create_qp_ex = create_qp_ex;
  context.create_srq_ex = create_srq_ex;
}

void free_batch(Batch* batch) {
  if (batch != nullptr) discard(*batch);
  std::free(batch);
}

}  // namespace verbstorm::process::shim
