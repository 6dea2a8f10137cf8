#include "sim/testing/addrinfo.hpp"

#include <dlfcn.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace verbstorm {
namespace {

std::atomic<bool> simulating{false};

// On malloc's heap, since the real rdma_freeaddrinfo frees it.
void copy_address(const sockaddr* address, socklen_t length, sockaddr*& into, socklen_t& into_length) {
  if (address == nullptr || length == 0 || into != nullptr) return;
  into = static_cast<sockaddr*>(std::malloc(length));
  if (into == nullptr) return;
  std::memcpy(into, address, length);
  into_length = length;
}

int look_up(const char* node, const char* service, const rdma_addrinfo& hints, rdma_addrinfo& answer) {
  const bool passive = (hints.ai_flags & RAI_PASSIVE) != 0;
  const addrinfo wanted{
      .ai_flags = (passive ? AI_PASSIVE : 0) | ((hints.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
      .ai_family = hints.ai_family,
      .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(node, service, &wanted, &found)) return error;
  answer.ai_family = found->ai_family;
  copy_address(found->ai_addr, found->ai_addrlen, passive ? answer.ai_src_addr : answer.ai_dst_addr,
               passive ? answer.ai_src_len : answer.ai_dst_len);
  ::freeaddrinfo(found);
  return 0;
}

int simulate(const char* node, const char* service, const rdma_addrinfo& hints, rdma_addrinfo** result) {
  const bool datagram = hints.ai_qp_type == IBV_QPT_UD || hints.ai_port_space == RDMA_PS_UDP;
  rdma_addrinfo answer{.ai_flags = hints.ai_flags,
                       .ai_family = hints.ai_family,
                       .ai_qp_type = datagram ? IBV_QPT_UD : IBV_QPT_RC,
                       .ai_port_space = hints.ai_port_space};
  if (answer.ai_port_space == 0) answer.ai_port_space = datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
  if (node != nullptr || service != nullptr) {
    if (const int error = look_up(node, service, hints, answer)) return error;
  }
  copy_address(hints.ai_src_addr, hints.ai_src_len, answer.ai_src_addr, answer.ai_src_len);
  copy_address(hints.ai_dst_addr, hints.ai_dst_len, answer.ai_dst_addr, answer.ai_dst_len);
  *result = static_cast<rdma_addrinfo*>(std::malloc(sizeof answer));
  if (*result != nullptr) {
    **result = answer;
    return 0;
  }
  std::free(answer.ai_src_addr);
  std::free(answer.ai_dst_addr);
  return -1;
}

}  // namespace

SimulatedAddrinfo::SimulatedAddrinfo() {
  simulating = true;
}

SimulatedAddrinfo::~SimulatedAddrinfo() {
  simulating = false;
}

}  // namespace verbstorm

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints, rdma_addrinfo** res) {
  if (verbstorm::simulating && (node != nullptr || service != nullptr || hints != nullptr)) {
    return verbstorm::simulate(node, service, hints != nullptr ? *hints : rdma_addrinfo{}, res);
  }
  const auto real = reinterpret_cast<decltype(&rdma_getaddrinfo)>(::dlsym(RTLD_NEXT, "rdma_getaddrinfo"));
  if (real != nullptr) return real(node, service, hints, res);
  errno = ENOSYS;
  return -1;
}
