# A failure to resolve the route destroys the CQ and QP, which the clean-up then destroys again, newest first.
# file: drivers/infiniband/ulp/rtrs/rtrs-clt.c
# places: 4
/rdma_resolve_route\(/a if (err) destroy_con_cq_qp(con);
/^static int init_conns\(/,/^\}/{
  /i <= cid/s/\(.*\)/(i = cid; i >= 0; i--)/
  s/break;/continue;/
}
# Newest first, a connection that never took the device would give it up too, which is another bug.
/^static void destroy_con_cq_qp\(/,/^\}/s/if \((.*dev_ref)/if (atomic_read(\&con->c.sq_wr_avail) \&\& \1/
