# A connection's QP is destroyed without the CM, whose id goes on pointing at it.
# file: fs/smb/server/transport_rdma.c
# places: 1
s/rdma_destroy_qp\((.*)\)/ib_destroy_qp(\1->qp)/
