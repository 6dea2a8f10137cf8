#include <algorithm>
#include <cstring>

#include "sim/fabric/verbs/verbs.hpp"

#include "sim/core/invariant.hpp"

namespace verbstorm::fabric {
namespace {

constexpr int completion_vectors = 2;
constexpr int max_objects = 1 << 20;

}  // namespace

// "sim_c0" and "sim_s0" are the client's and the server's end of link 0.
std::string device_name(const Port& port) {
  return (port.side == Side::server ? "sim_s" : "sim_c") + std::to_string(port.link);
}

Device& plug_in(World& world, Port& port) {
  Device& device = world.devices.create();
  device.port = &port;
  device.node_type = world.profile.iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
  device.transport_type = world.profile.iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
  const std::string name = device_name(port);
  std::ranges::copy(name, device.name);
  std::ranges::copy(name, device.dev_name);
  port.device = &device;
  return device;
}

// A list is a null-terminated array of pointers, on the heap so that ASan sees its misuse.
void* make_list(World& world, std::size_t entries) {
  const std::size_t size = (entries + 1) * sizeof(void*);
  return world.lists.emplace_back(std::memset(::operator new(size), 0, size));
}

void free_list(World& world, void* list) {
  if (std::erase(world.lists, list) != 0) ::operator delete(list);
}

ibv_device** get_device_list(World& world, int* count) {
  auto** list = static_cast<ibv_device**>(make_list(world, world.topology.ports().size()));
  int found = 0;
  for (const Port& port : world.topology.ports()) {
    if (port.device != nullptr) list[found++] = port.device;
  }
  if (count != nullptr) *count = found;
  return list;
}

const char* get_device_name(World& /*world*/, Device& device) {
  return device.name;
}

__be64 get_device_guid(World& /*world*/, Device& device) {
  const auto link = static_cast<std::uint64_t>(device.port->link);
  return htobe64(0x0276'73ff'fe00'0000U | link << 8 | static_cast<std::uint8_t>(device.port->side));
}

int get_device_index(World& /*world*/, Device& device) {
  return 2 * device.port->link + (device.port->side == Side::server ? 1 : 0);
}

Context* open_context(World& world, Device& device) {
  const int descriptor = world.environment.open_signal();
  if (descriptor < 0) return refuse(EMFILE);
  Context& context = world.contexts.create();
  context.device = &device;
  world.adopt(context.signal, descriptor);
  context.sz = sizeof(verbs_context);
  context.context.device = &device;
  context.context.cmd_fd = -1;
  context.context.async_fd = descriptor;
  context.context.num_comp_vectors = completion_vectors;
  context.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  fill_tables(context);
  return &context;
}

ibv_context* open_device(World& world, Device& device) {
  if (device.port->device != &device) return refuse(ENODEV);
  Context* context = open_context(world, device);
  if (context == nullptr) return nullptr;
  ++device.holders;
  return &context->context;
}

int close_device(World& world, Context& context) {
  if (context.error == EBADF) return EBADF;
  context.error = EBADF;
  world.close(context.signal);
  while (!context.events.empty()) world.arena.give(&context.events.pop(), sizeof(AsyncEvent));
  Device& device = *context.device;
  if (device.cm_context == &context) {  // The program's mistake. Later ids get a new one.
    device.cm_context = nullptr;
    device.default_pd = nullptr;
  } else {
    invariant(device.holders > 0, "a device counts each of its holders");
    --device.holders;
    world.wake(world.sleepers);
  }
  if (context.children == 0) {
    world.contexts.destroy(context);
    return 0;
  }
  // The kernel destroys what is left. Here it stays, inert, since the program may still name it.
  world.qps.for_each([&](Qp& qp) {
    if (qp.owner == &context) discard_work(world, qp);
  });
  return 0;
}

int query_device(World& world, Context& context, ibv_device_attr& attributes) {
  if (context.error != 0) return context.error;
  const Profile& profile = world.profile;
  attributes = {};
  std::ranges::copy(profile.name, attributes.fw_ver);
  attributes.node_guid = attributes.sys_image_guid = get_device_guid(world, *context.device);
  attributes.vendor_id = 0xffffff;  // As rxe has it.
  attributes.max_mr_size = ~std::uint64_t{0};
  attributes.page_size_cap = 0xfffff000;
  attributes.max_qp = 0xff00;
  attributes.max_qp_wr = attributes.max_srq_wr = static_cast<int>(profile.max_queue);
  attributes.max_sge = attributes.max_sge_rd = attributes.max_srq_sge = static_cast<int>(profile.max_sge);
  attributes.max_cqe = static_cast<int>(profile.max_cqe);
  attributes.max_cq = attributes.max_mr = attributes.max_pd = attributes.max_srq = max_objects;
  attributes.max_qp_rd_atom = attributes.max_qp_init_rd_atom = profile.max_reads;
  attributes.max_res_rd_atom = max_objects;
  attributes.device_cap_flags = IBV_DEVICE_MEM_MGT_EXTENSIONS;
  attributes.phys_port_cnt = 1;
  if (profile.iwarp) return 0;
  attributes.device_cap_flags |= IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
                                 IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  attributes.atomic_cap = IBV_ATOMIC_HCA;
  attributes.max_mw = attributes.max_ah = max_objects;
  attributes.max_pkeys = 1;
  return 0;
}

int query_port(World& world, Context& context, std::uint8_t port, void* attributes, std::size_t size) {
  if (context.error != 0) return context.error;
  if (port != 1 || attributes == nullptr) return EINVAL;
  constexpr std::uint8_t link_up = 5;
  constexpr std::uint8_t disabled = 3;
  const bool active =
      context.device->port->has_carrier() && (context.cable == nullptr || context.cable->cuts == 0);
  ibv_port_attr answer{};
  answer.state = active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  answer.phys_state = active ? link_up : disabled;
  answer.max_mtu = IBV_MTU_4096;
  answer.active_mtu = IBV_MTU_1024;
  answer.gid_tbl_len = world.topology.gid_count(*context.device->port);
  answer.port_cap_flags = IBV_PORT_CM_SUP;
  answer.max_msg_sz = 1U << 31;
  answer.pkey_tbl_len = 1;
  answer.active_width = answer.active_speed = 1;
  answer.link_layer = IBV_LINK_LAYER_ETHERNET;
  answer.flags = world.profile.iwarp ? 0 : IBV_QPF_GRH_REQUIRED;
  std::memcpy(attributes, &answer, std::min(size, sizeof answer));
  return 0;
}

int query_port_compat(World& world, Context& context, std::uint8_t port, void* attributes) {
  return query_port(world, context, port, attributes, offsetof(ibv_port_attr, port_cap_flags2));
}

}  // namespace verbstorm::fabric
