# Nothing keeps a connect that gives up from destroying what its CM handler is still making.
# file: drivers/infiniband/ulp/rtrs/rtrs-clt.c
# places: 6
/con->destroyed\)/,/\}/d
/con->destroyed =|(lock|held)\(&con->con_mutex/d
