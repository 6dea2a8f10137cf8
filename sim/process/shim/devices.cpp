// The stand-in's device, and what can be asked of it.
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "sim/process/shim/verbs.hpp"

namespace verbstorm::process::shim {
namespace {

constexpr std::uint32_t interface_index = 2;

struct {
  ibv_device plain;
  __be64 guid;
} device;

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes, std::size_t size) {
  ibv_port_attr whole{};
  if (const int error = ask(Verb::query_port, context, port, &whole)) return with_errno(error);
  std::memset(attributes, 0, size);
  std::memcpy(attributes, &whole, std::min(size, sizeof whole));
  return 0;
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attributes, std::size_t size) {
  if ((input != nullptr && input->comp_mask != 0) || size < sizeof(ibv_device_attr)) return EINVAL;
  ibv_device_attr_ex whole{};
  if (const int error = ask(Verb::query_device, context, &whole.orig_attr)) return with_errno(error);
  whole.device_cap_flags_ex = whole.orig_attr.device_cap_flags;
  whole.phys_port_cnt_ex = whole.orig_attr.phys_port_cnt;
  std::memset(attributes, 0, size);
  std::memcpy(attributes, &whole, std::min(size, sizeof whole));
  return 0;
}

int query_gid_entry(ibv_context* context, std::uint32_t port, std::uint32_t index, ibv_gid_entry& entry) {
  entry = {{}, index, port, is_iwarp() ? IBV_GID_TYPE_IB : IBV_GID_TYPE_ROCE_V2, interface_index};
  if (const int error = ask(Verb::query_gid, context, port, index, &entry.gid)) return error;
  return entry.gid.global.subnet_prefix == 0 && entry.gid.global.interface_id == 0 ? ENODATA : 0;
}

int minus_one(int error) {
  return with_errno(error) == 0 ? 0 : -1;
}

ibv_gid mapped(std::uint32_t address) {
  ibv_gid gid{};
  gid.raw[10] = gid.raw[11] = 0xff;
  std::memcpy(&gid.raw[12], &address, sizeof address);
  return gid;
}

// The way back to whoever sent a datagram. Over IPv4, the routing header ends in the IP header.
int way_back(ibv_context* context, std::uint8_t port, const ibv_wc& wc, const ibv_grh* header,
             ibv_ah_attr& attributes) {
  attributes = {.dlid = wc.slid, .sl = wc.sl, .src_path_bits = wc.dlid_path_bits, .port_num = port};
  if ((wc.wc_flags & IBV_WC_GRH) == 0) return 0;
  iphdr ip{};
  std::memcpy(&ip, reinterpret_cast<const char*>(header + 1) - sizeof ip, sizeof ip);
  const bool ipv6 = ntohl(header->version_tclass_flow) >> 28 == 6;
  const ibv_gid here = ipv6 ? header->dgid : mapped(ip.daddr);
  attributes.is_global = 1;
  attributes.grh = {.dgid = ipv6 ? header->sgid : mapped(ip.saddr), .hop_limit = 0xff};
  for (ibv_gid gid{}; ask(Verb::query_gid, context, port, attributes.grh.sgid_index, &gid) == 0;) {
    if (std::memcmp(&gid, &here, sizeof gid) == 0) return 0;
    if (++attributes.grh.sgid_index == 0) break;
  }
  return EINVAL;
}

}  // namespace

bool is_iwarp() {
  return device.plain.transport_type == IBV_TRANSPORT_IWARP;
}

}  // namespace verbstorm::process::shim

using namespace verbstorm::process;
using namespace verbstorm::process::shim;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  auto** list = allocate<ibv_device*>(2);
  if (list == nullptr) return nullptr;
  if (device.guid == 0) ask(Verb::describe_device, &device.plain, &device.guid);
  list[0] = &device.plain;
  if (count != nullptr) *count = 1;
  return list;
}

void ibv_free_device_list(ibv_device** list) {
  std::free(static_cast<void*>(list));
}

const char* ibv_get_device_name(ibv_device* named) {
  return named->name;
}

__be64 ibv_get_device_guid(ibv_device* /*device*/) {
  return device.guid;
}

int ibv_get_device_index(ibv_device* /*device*/) {
  return 0;
}

ibv_context* ibv_open_device(ibv_device* opened) {
  auto* whole = allocate<verbs_context>();
  if (whole == nullptr) return nullptr;
  ibv_context& context = whole->context;
  if (const int error = ask(Verb::open_device, &context)) return std::free(whole), refuse(error);
  context.device = opened;
  context.cmd_fd = -1;
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  whole->sz = sizeof *whole;
  whole->query_port = query_port;
  whole->query_device_ex = query_device_ex;
  fill_tables(*whole);
  fill_extended_tables(*whole);
  return &context;
}

int ibv_close_device(ibv_context* context) {
  ask(Verb::destroy, context);
  ::close(context->async_fd);
  std::free(verbs_get_ctx(context));
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  return with_errno(ask(Verb::query_device, context, attributes));
}

int(ibv_query_port)(ibv_context* context, std::uint8_t port, _compat_ibv_port_attr* attributes) {
  return query_port(context, port, reinterpret_cast<ibv_port_attr*>(attributes),
                    offsetof(ibv_port_attr, port_cap_flags2));
}

int ibv_query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid) {
  return minus_one(ask(Verb::query_gid, context, port, index, gid));
}

int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port, std::uint32_t index, ibv_gid_entry* entry,
                      std::uint32_t flags, std::size_t size) {
  if (flags != 0 || size < sizeof *entry) return EINVAL;
  return with_errno(query_gid_entry(context, port, index, *entry));
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t most,
                             std::uint32_t flags, std::size_t size) {
  if (flags != 0 || size != sizeof *entries) return -EINVAL;
  std::uint32_t count = 0;
  for (ibv_gid_entry entry{}; query_gid_entry(context, 1, count, entry) == 0; entries[count++] = entry) {
    if (count == most) return -EINVAL;
  }
  return count;
}

// The type is as sysfs has it: 0 for InfiniBand and RoCE v1, and 1 for RoCE v2.
int ibv_query_gid_type(ibv_context* context, std::uint8_t port, unsigned index, int* type) {
  ibv_gid_entry entry{};
  const int error = query_gid_entry(context, port, index, entry);
  *type = error == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return error == ENODATA ? 0 : minus_one(error);
}

int ibv_query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) {
  return minus_one(ask(Verb::query_pkey, context, port, index, pkey));
}

int ibv_get_pkey_index(ibv_context* context, std::uint8_t port, __be16 wanted) {
  __be16 pkey = 0;
  if (minus_one(ask(Verb::query_pkey, context, port, 0, &pkey)) != 0) return -1;
  return pkey == wanted ? 0 : minus_one(ENOENT);
}

int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port, ibv_wc* wc, ibv_grh* header,
                        ibv_ah_attr* attributes) {
  return minus_one(way_back(context, port, *wc, header, *attributes));
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* header, std::uint8_t port) {
  ibv_ah_attr attributes{};
  if (const int error = way_back(pd->context, port, *wc, header, attributes)) return refuse(error);
  return ibv_create_ah(pd, &attributes);
}

// Registered memory is reached through the process that registered it, so a fork takes nothing away.
int ibv_fork_init() {
  return 0;
}

ibv_fork_status ibv_is_fork_initialized() {
  return IBV_FORK_UNNEEDED;
}

// What the device lacks. The real library would look for a driver behind these handles.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*opcode*/, std::uint32_t /*flags*/) {
  return 0;
}

int ibv_query_ece(ibv_qp* /*qp*/, ibv_ece* /*ece*/) {
  return with_errno(EOPNOTSUPP);
}

int ibv_set_ece(ibv_qp* /*qp*/, ibv_ece* /*ece*/) {
  return with_errno(EOPNOTSUPP);
}

int ibv_attach_mcast(ibv_qp* /*qp*/, const ibv_gid* /*gid*/, std::uint16_t /*lid*/) {
  if (is_iwarp()) return with_errno(EOPNOTSUPP);
  lacks("multicast (ibv_attach_mcast)");
}

int ibv_detach_mcast(ibv_qp* /*qp*/, const ibv_gid* /*gid*/, std::uint16_t /*lid*/) {
  return with_errno(is_iwarp() ? EOPNOTSUPP : EINVAL);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* /*pd*/, std::uint64_t /*offset*/, std::size_t /*length*/,
                          std::uint64_t /*iova*/, int /*descriptor*/, int /*access*/) {
  return refuse(EOPNOTSUPP);
}

ibv_context* ibv_import_device(int /*descriptor*/) {
  lacks("a context that two processes share (ibv_import_device)");
}

ibv_pd* ibv_import_pd(ibv_context* /*context*/, std::uint32_t /*handle*/) {
  return refuse(EOPNOTSUPP);
}

ibv_mr* ibv_import_mr(ibv_pd* /*pd*/, std::uint32_t /*handle*/) {
  return refuse(EOPNOTSUPP);
}

ibv_dm* ibv_import_dm(ibv_context* /*context*/, std::uint32_t /*handle*/) {
  return refuse(EOPNOTSUPP);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
