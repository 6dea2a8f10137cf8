#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdlib>

#include "sim/process/shim/shim.hpp"

// The stand-in for libibverbs. It keeps the structures that the program sees and counts acks, as the real
// library does. All that a driver would do is asked of the supervisor.
namespace verbstorm::process::shim {

// What the verb returns; an error is a positive errno unless the verb has its own convention.
template <typename... Arguments>
int ask(Verb verb, Arguments... arguments) {
  return static_cast<int>(visit(Request::verb, {word(verb), {word(arguments)...}}));
}

inline int with_errno(int error) {
  if (error > 0) errno = error;
  return error;
}

inline std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

// Ends the run. To fail the call instead would blame the program for what a real device lets it do.
[[noreturn]] inline void lacks(const char* what) {
  while (true) visit(Request::refuse, {0, {word(what)}});
}

template <typename Object>
Object* allocate(std::size_t count = 1) {
  return static_cast<Object*>(std::calloc(count, sizeof(Object)));
}

struct Cq {
  union {
    ibv_cq plain;
    ibv_cq_ex extended;
  };
  std::uint32_t events_fetched;
  std::uint32_t async_events_fetched;
  std::uint64_t empty_at;  // Shared::changes, when a poll last found nothing.
  pthread_mutex_t polling;
  ibv_wc current;  // Between ibv_start_poll and ibv_end_poll.
};

struct Batch;
struct Qp {
  ibv_qp_ex extended;
  std::uint32_t async_events_fetched;
  Batch* batch;  // Null unless it was made with send operations.
};

struct Srq {
  ibv_srq plain;
  std::uint32_t async_events_fetched;
};

// devices.cpp
bool is_iwarp();

// objects.cpp
void fill_tables(verbs_context& context);
int poll_cq(ibv_cq* cq, int most, ibv_wc* into);
ibv_cq* make_cq(ibv_context* context, int size, void* user, ibv_comp_channel* channel, int vector);
ibv_qp* make_qp(ibv_pd* pd, ibv_qp_init_attr* attributes);
ibv_srq* make_srq(ibv_pd* pd, ibv_srq_init_attr* attributes);

// extended.cpp
void fill_extended_tables(verbs_context& context);
void free_batch(Batch* batch);

}  // namespace verbstorm::process::shim
