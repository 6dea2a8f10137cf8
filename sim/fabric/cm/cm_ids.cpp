// The life of an id, and its hold on a device.

#include <cstring>

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

Context* shared_context(World& world, Device& device) {
  if (device.cm_context == nullptr) device.cm_context = open_context(world, device);
  return device.cm_context;
}

void publish_path(Id& id) {
  rdma_ib_addr& gids = id.route.addr.addr.ibaddr;
  gids = {to_ibv_gid(id.local.host), to_ibv_gid(id.remote.host), 0xffff};
  if (id.state < Id::State::route_resolved) return;
  id.path_record.sgid = gids.sgid;
  id.path_record.dgid = gids.dgid;
  id.path_record.pkey = gids.pkey;
  id.path_record.mtu = IBV_MTU_1024;
  id.route.path_rec = &id.path_record;
  id.route.num_paths = 1;
}

template <typename Value, typename Field>
int set_field(Field& field, const void* value, std::size_t size) {
  Value given{};
  if (value == nullptr || size != sizeof given) return EINVAL;
  std::memcpy(&given, value, size);
  field = static_cast<Field>(given);
  return 0;
}

}  // namespace

ibv_context** get_devices(World& world, int* count) {
  auto** list = static_cast<ibv_context**>(make_list(world, world.topology.ports().size()));
  int found = 0;
  for (const Port& port : world.topology.ports()) {
    Context* context = port.device != nullptr ? shared_context(world, *port.device) : nullptr;
    if (context != nullptr) list[found++] = &context->context;
  }
  if (count != nullptr) *count = found;
  if (found != 0) return list;
  free_list(world, static_cast<void*>(list));
  return refuse(ENODEV);
}

int create_id(World& world, EventChannel& channel, rdma_cm_id*& id, void* user, rdma_port_space space) {
  const bool datagram = space == RDMA_PS_UDP || space == RDMA_PS_IPOIB;
  if (!datagram && space != RDMA_PS_TCP && space != RDMA_PS_IB) return EINVAL;
  Id& made = world.ids.create();
  set_channel(made, channel);
  made.context = user;
  made.ps = space;
  made.qp_type = datagram ? IBV_QPT_UD : IBV_QPT_RC;
  id = &made;
  return 0;
}

int destroy_id(World& world, Id& id) {
  await_attempt(world, id);
  if (!id.live()) return EINVAL;
  abandon(world, id);
  id.life = Pooled::Life::closing;
  purge_events(world, id);
  world.await_acks(id.events, "the ack of a CM event");
  if (EventChannel* channel = id.events_to.get()) --channel->users;
  if (id.device != nullptr && --id.device->holders == 0) world.wake(world.sleepers);
  world.ids.destroy(id);
  return 0;
}

int set_option(World& /*world*/, Id& id, int level, int name, void* value, std::size_t size) {
  if (id.state == Id::State::removed) return ENXIO;
  if (level != RDMA_OPTION_ID) return ENOSYS;
  std::uint8_t type_of_service = 0;
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      return set_field<std::uint8_t>(type_of_service, value, size);
    case RDMA_OPTION_ID_REUSEADDR:
      return id.state == Id::State::listening ? EINVAL : set_field<int>(id.reuse_address, value, size);
    case RDMA_OPTION_ID_AFONLY:
      return id.state > Id::State::bound ? EINVAL : set_field<int>(id.ipv6_only, value, size);
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      return id.datagram() ? EINVAL : set_field<std::uint8_t>(id.ack_timeout, value, size);
    default:
      return ENOSYS;
  }
}

void attach(Id& id, Device& device) {
  id.device = &device;
  ++device.holders;
}

int publish(World& world, Id& id) {
  if (id.state == Id::State::removed) return ENODEV;
  write_address(id.local, id.ps, id.route.addr.src_storage);
  if (id.remote.family != AF_UNSPEC) write_address(id.remote, id.ps, id.route.addr.dst_storage);
  if (id.device == nullptr) return 0;
  publish_path(id);
  if (id.verbs != nullptr) return 0;
  Context* context = shared_context(world, *id.device);
  if (context == nullptr) return EMFILE;
  if (id.device->default_pd == nullptr) id.device->default_pd = static_cast<Pd*>(alloc_pd(world, *context));
  id.verbs = &context->context;
  id.pd = id.device->default_pd;
  id.port_num = 1;
  return 0;
}

void abandon(World& world, Id& id) {
  if (id.state == Id::State::removed) return;
  id.silent = true;
  transport(world).abandon(world, id);
  world.stop(id.timer);
  std::erase(world.port_holders, &id);
  id.state = Id::State::closed;
}

void forget_device(World& world, Device& device) {
  world.ids.for_each([&](Id& id) {
    if (id.device != &device) return;
    announce(world, id, RDMA_CM_EVENT_DEVICE_REMOVAL);
    abandon(world, id);
    id.state = Id::State::removed;
  });
  // A request that nobody has fetched yet can no longer be given a device.
  world.event_channels.for_each([&](EventChannel& channel) {
    for (const Event* event = channel.events.front(); event != nullptr;) {
      Id& child = *event->subject;
      if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST || child.device != &device) {
        event = event->next;
        continue;
      }
      set_channel(child, channel);
      destroy_id(world, child);
      event = channel.events.front();
    }
  });
  world.wake(world.sleepers);
}

int wrong_state(const Id& id) {
  return id.state == Id::State::removed ? ENXIO : EINVAL;
}

}  // namespace verbstorm::fabric
