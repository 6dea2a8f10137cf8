// A port's GIDs and partition keys.

#include "sim/fabric/verbs/verbs.hpp"

namespace verbstorm::fabric {
namespace {

constexpr __be16 default_pkey = 0xffff;

}  // namespace

int query_gid_ex(World& world, Context& context, std::uint32_t port, std::uint32_t index,
                 ibv_gid_entry& entry, std::uint32_t flags, std::size_t entry_size) {
  if (context.error != 0) return context.error;
  const Port& own = *context.device->port;
  const auto count = static_cast<std::uint32_t>(world.topology.gid_count(own));
  if (port != 1 || index >= count || flags != 0 || entry_size < sizeof entry) return EINVAL;
  entry = {.gid = to_ibv_gid(world.topology.gid(own, static_cast<int>(index))),
           .gid_index = index,
           .port_num = port,
           .gid_type = world.profile.iwarp ? IBV_GID_TYPE_IB : IBV_GID_TYPE_ROCE_V2};
  return 0;
}

int query_gid(World& world, Context& context, std::uint8_t port, int index, ibv_gid& gid) {
  ibv_gid_entry entry{};
  const int error =
      query_gid_ex(world, context, port, static_cast<std::uint32_t>(index), entry, 0, sizeof entry);
  if (error == 0) gid = entry.gid;
  return error;
}

int query_gid_type(World& world, Context& context, std::uint8_t port, unsigned index, unsigned& type) {
  ibv_gid_entry entry{};
  const int error = query_gid_ex(world, context, port, index, entry, 0, sizeof entry);
  if (error == 0) type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return error;
}

ssize_t query_gid_table(World& world, Context& context, ibv_gid_entry* entries, std::size_t room,
                        std::uint32_t flags, std::size_t entry_size) {
  const auto count = static_cast<std::uint32_t>(world.topology.gid_count(*context.device->port));
  if (room < count || entry_size != sizeof(ibv_gid_entry)) return -EINVAL;
  for (std::uint32_t index = 0; index < count; ++index) {
    if (const int error = query_gid_ex(world, context, 1, index, entries[index], flags, entry_size))
      return -error;
  }
  return count;
}

int query_pkey(World& /*world*/, Context& context, std::uint8_t port, int index, __be16& pkey) {
  if (context.error != 0) return context.error;
  if (port != 1 || index != 0) return EINVAL;
  pkey = default_pkey;
  return 0;
}

int get_pkey_index(World& world, Context& context, std::uint8_t port, __be16 pkey) {
  __be16 only = 0;
  const int error = query_pkey(world, context, port, 0, only);
  if (error == 0 && pkey == only) return 0;
  errno = error != 0 ? error : ENOENT;
  return -1;
}

}  // namespace verbstorm::fabric
