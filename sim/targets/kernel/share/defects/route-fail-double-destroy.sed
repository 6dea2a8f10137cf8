# A failure to resolve the route destroys the CQ and QP, which the clean-up then destroys again, newest first.
# file: drivers/infiniband/ulp/rtrs/rtrs-clt.c
# places: 3
/rdma_resolve_route\(/a if (err) destroy_con_cq_qp(con);
/^static int init_conns\(/,/^\}/{
  /i <= cid/s/\(.*\)/(i = cid; i >= 0; i--)/
  s/break;/continue;/
}
