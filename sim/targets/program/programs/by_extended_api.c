// Writes to itself at ADDRESS through ibv_qp_ex and ibv_cq_ex, which have function pointers of their own.
// The mistake: after an error completion, the CQ is destroyed while the QP still uses it.
#include "common.h"

static void connect_to_itself(struct ibv_qp* qp, const struct rdma_cm_id* id) {
  struct ibv_qp_attr to = {
      .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
  REQUIRE(ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
  to = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = qp->qp_num};
  to.ah_attr = (struct ibv_ah_attr){.is_global = 1, .port_num = 1, .grh = {.hop_limit = 1}};
  to.ah_attr.grh.dgid = id->route.addr.addr.ibaddr.sgid;
  for (union ibv_gid gid;; ++to.ah_attr.grh.sgid_index) {
    REQUIRE(ibv_query_gid(id->verbs, 1, to.ah_attr.grh.sgid_index, &gid) == 0);
    if (memcmp(&gid, &to.ah_attr.grh.dgid, sizeof gid) == 0) break;
  }
  REQUIRE(ibv_modify_qp(qp, &to,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
  to = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .timeout = 18, .retry_cnt = 7};
  REQUIRE(ibv_modify_qp(qp, &to,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                            IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static int post_write(struct ibv_qp_ex* qp, const struct ibv_mr* mr) {
  ibv_wr_start(qp);
  qp->wr_id = 1;
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_rdma_write(qp, mr->rkey, (uintptr_t)mr->addr + 8);
  ibv_wr_set_sge(qp, mr->lkey, (uintptr_t)mr->addr, 8);
  return ibv_wr_complete(qp);
}

static enum ibv_wc_status await_completion(struct ibv_cq_ex* cq) {
  struct ibv_poll_cq_attr nothing = {0};
  int error = ENOENT;
  while (error == ENOENT) error = ibv_start_poll(cq, &nothing);
  REQUIRE(error == 0);
  const enum ibv_wc_status status = cq->status;
  ibv_end_poll(cq);
  return status;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  struct rdma_addrinfo* own = look_up(argv[1], "0", RAI_PASSIVE);
  struct rdma_cm_id* id = NULL;
  REQUIRE(rdma_create_ep(&id, own, NULL, NULL) == 0);
  static char memory[16] = "payload";
  struct ibv_mr* mr =
      ibv_reg_mr(id->pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  struct ibv_cq_ex* cq = ibv_create_cq_ex(id->verbs, &(struct ibv_cq_init_attr_ex){.cqe = 8});
  REQUIRE(mr != NULL && cq != NULL);
  struct ibv_qp_init_attr_ex attributes = {.send_cq = ibv_cq_ex_to_cq(cq),
                                           .recv_cq = ibv_cq_ex_to_cq(cq),
                                           .cap = {2, 1, 1, 1, 0},
                                           .qp_type = IBV_QPT_RC,
                                           .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                           .pd = id->pd,
                                           .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE};
  struct ibv_qp* qp = ibv_create_qp_ex(id->verbs, &attributes);
  REQUIRE(qp != NULL);
  connect_to_itself(qp, id);

  if (post_write(ibv_qp_to_qp_ex(qp), mr) != 0) {
    puts("posting again");
    REQUIRE(post_write(ibv_qp_to_qp_ex(qp), mr) == 0);
  }
  const enum ibv_wc_status status = await_completion(cq);
  printf("%s: %s\n", ibv_wc_status_str(status), memory + 8);
  if (status != IBV_WC_SUCCESS) ibv_destroy_cq(ibv_cq_ex_to_cq(cq));
  ibv_destroy_qp(qp);
  if (status == IBV_WC_SUCCESS) ibv_destroy_cq(ibv_cq_ex_to_cq(cq));
  ibv_dereg_mr(mr);
  rdma_destroy_ep(id);
  rdma_freeaddrinfo(own);
  return status != IBV_WC_SUCCESS;
}
