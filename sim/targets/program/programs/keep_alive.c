// Sends to a QP that is not there, with the retry_count that it is given, and waits for the send to fail.
#include <unistd.h>

#include "common.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  struct rdma_cm_id* id = NULL;
  struct rdma_addrinfo* address = look_up(argv[1], "7471", 0);
  struct ibv_qp_init_attr wanted = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  REQUIRE(rdma_create_ep(&id, address, NULL, &wanted) == 0);

  struct ibv_qp_attr qp = {.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = 0xfffff};
  qp.ah_attr = (struct ibv_ah_attr){.is_global = 1, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 1}};
  REQUIRE(ibv_query_gid(id->verbs, 1, 1, &qp.ah_attr.grh.dgid) == 0);
  REQUIRE(ibv_modify_qp(id->qp, &qp,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
  qp = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .timeout = 10, .retry_cnt = (uint8_t)atoi(argv[2])};
  REQUIRE(ibv_modify_qp(id->qp, &qp,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                            IBV_QP_MAX_QP_RD_ATOMIC) == 0);

  struct ibv_send_wr* refused = NULL;
  REQUIRE(ibv_post_send(id->qp, &(struct ibv_send_wr){.opcode = IBV_WR_SEND}, &refused) == 0);
  struct ibv_wc completion;
  while (ibv_poll_cq(id->send_cq, 1, &completion) == 0) usleep(1000);
  return completion.status != IBV_WC_RETRY_EXC_ERR;
}
