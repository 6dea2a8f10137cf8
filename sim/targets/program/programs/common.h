#pragma once

#include <errno.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Exits with an error, which is a fair way to handle a fault.
#define REQUIRE(condition)                                      \
  do {                                                          \
    if (!(condition)) {                                         \
      fprintf(stderr, "%s: %s\n", #condition, strerror(errno)); \
      exit(1);                                                  \
    }                                                           \
  } while (0)

static inline struct rdma_addrinfo* look_up(const char* address, const char* port, int flags) {
  struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* found = NULL;
  REQUIRE(rdma_getaddrinfo(address, port, &hints, &found) == 0);
  return found;
}
