// Protection domains, regions, windows and their keys.

#include "sim/fabric/verbs/verbs.hpp"

#include "sim/core/invariant.hpp"

namespace verbstorm::fabric {
namespace {

// A key is its object's place in the pool, a bit for windows, and a byte that changes with each use.
constexpr std::uint32_t window_bit = 1U << 31;
constexpr std::uint32_t variant_mask = 0xff;
constexpr unsigned remote_changes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

std::uint32_t first_key(const Pooled& slot) {
  return (slot.index + 1) << 8 | ((slot.generation + 0x5a) & variant_mask);
}

template <typename Object>
Object* holder_of(const Pool<Object>& pool, const Pd& pd, std::uint32_t key) {
  Object* object = pool.find(((key & ~window_bit) >> 8) - 1);
  const bool opens = object != nullptr && object->grant.valid && object->grant.key == key;
  return opens && object->grant.domain == &pd ? object : nullptr;
}

std::byte* within(const Grant& grant, std::uint64_t address, std::uint64_t length) {
  const std::uint64_t offset = address - grant.start;
  const bool fits = address >= grant.start && offset <= grant.size && length <= grant.size - offset;
  return fits ? grant.memory + offset : nullptr;
}

bool allows(const Grant& grant, unsigned access) {
  return (grant.access & access) == access;
}

int check_region(const void* address, std::size_t length, unsigned access) {
  if ((access & IBV_ACCESS_ON_DEMAND) != 0) return EOPNOTSUPP;
  if ((access & remote_changes) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0) return EINVAL;
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  if (length == 0 || start + length < start) return EINVAL;
  return address == nullptr ? EFAULT : 0;
}

void unbind(Mw& mw) {
  if (mw.region != nullptr) --std::exchange(mw.region, nullptr)->users;
  if (mw.binder != nullptr) --std::exchange(mw.binder, nullptr)->users;
  mw.grant.valid = false;
}

bool can_back_window(const Mr& region, const Qp& qp, const Send& request) {
  const bool changes = (request.window_access & remote_changes) != 0;
  return region.grant.domain == qp.domain &&
         allows(region.grant, IBV_ACCESS_MW_BIND | (changes ? IBV_ACCESS_LOCAL_WRITE : 0)) &&
         within(region.grant, request.address, request.operand) != nullptr;
}

}  // namespace

ibv_pd* alloc_pd(World& world, Context& context) {
  if (context.error != 0) return refuse(context.error);
  Pd& pd = create_child(world.pds, context);
  pd.handle = pd.index;
  return &pd;
}

int dealloc_pd(World& world, Pd& pd) {
  if (pd.users != 0) return busy(pd);
  if (Device& device = *pd.owner->device; device.default_pd == &pd) device.default_pd = nullptr;
  return destroy_child(world.pds, pd);
}

ibv_mr* reg_mr(World& world, Pd& pd, void* address, std::size_t length, int access) {
  return reg_mr_iova(world, pd, address, length, reinterpret_cast<std::uintptr_t>(address), access);
}

ibv_mr* reg_mr_iova(World& world, Pd& pd, void* address, std::size_t length, std::uint64_t iova,
                    std::int64_t access) {
  const auto rights = static_cast<unsigned>(access);
  if (pd.owner->error != 0) return refuse(pd.owner->error);
  if (const int error = check_region(address, length, rights)) return refuse(error);
  Mr& mr = create_child(world.mrs, *pd.owner);
  ++pd.users;
  mr.pd = &pd;
  mr.addr = address;
  mr.length = length;
  mr.handle = mr.index;
  mr.lkey = mr.rkey = first_key(mr);
  mr.grant = {&pd, mr.lkey, rights, true, iova, length, static_cast<std::byte*>(address)};
  return &mr;
}

int rereg_mr(World& /*world*/, Mr& mr, int flags, Pd* pd, void* address, std::size_t length, int access) {
  Grant grant = mr.grant;
  if ((flags & IBV_REREG_MR_CHANGE_PD) != 0) grant.domain = pd;
  if ((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) grant.access = static_cast<unsigned>(access);
  if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
    grant.memory = static_cast<std::byte*>(address);
    grant.start = reinterpret_cast<std::uintptr_t>(address);
    grant.size = length;
  }
  if (mr.owner->error != 0) return mr.owner->error;
  if (grant.domain == nullptr || grant.domain->owner != mr.owner) return EINVAL;
  if (mr.users != 0) return EBUSY;
  if (const int error = check_region(grant.memory, grant.size, grant.access)) return error;
  --mr.grant.domain->users;
  ++grant.domain->users;
  mr.grant = grant;
  mr.pd = grant.domain;
  mr.addr = grant.memory;
  mr.length = grant.size;
  return 0;
}

int dereg_mr(World& world, Mr& mr) {
  if (mr.users != 0) return busy(mr, world.profile.dereg_under_window);
  --mr.grant.domain->users;
  return destroy_child(world.mrs, mr);
}

ibv_mw* alloc_mw(World& world, Pd& pd, ibv_mw_type type) {
  if (pd.owner->error != 0) return refuse(pd.owner->error);
  if (world.profile.iwarp) return refuse(EOPNOTSUPP);
  if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) return refuse(EINVAL);
  Mw& mw = create_child(world.mws, *pd.owner);
  ++pd.users;
  mw.pd = mw.grant.domain = &pd;
  mw.rkey = mw.grant.key = first_key(mw) | window_bit;
  mw.handle = mw.index;
  mw.type = type;
  return &mw;
}

int dealloc_mw(World& world, Mw& mw) {
  unbind(mw);
  invariant(mw.grant.domain->users > 0, "a PD counts each of its users");
  --mw.grant.domain->users;
  return destroy_child(world.mws, mw);
}

bool bind_window(Qp& qp, const Send& request) {
  Mw* mw = request.window.get();
  if (mw == nullptr || mw->grant.domain != qp.domain || mw->grant.key != request.stored_key) return false;
  const bool revokes = request.operand == 0;
  if (mw->type == IBV_MW_TYPE_2 && (mw->grant.valid || revokes)) return false;
  Mr* region = request.region.get();
  if (!revokes && (region == nullptr || !can_back_window(*region, qp, request))) return false;

  unbind(*mw);
  const std::uint32_t key = (mw->grant.key & ~variant_mask) | (request.key & variant_mask);
  mw->grant.key = key;
  if (revokes) return true;
  const std::uint64_t start = (request.window_access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : request.address;
  std::byte* memory = within(region->grant, request.address, request.operand);
  mw->grant = {qp.domain, key, request.window_access, true, start, request.operand, memory};
  mw->region = region;
  ++region->users;
  if (mw->type == IBV_MW_TYPE_2) {
    mw->binder = &qp;
    ++qp.users;
  }
  return true;
}

bool invalidate(World& world, Qp& qp, std::uint32_t key) {
  Mw* mw = (key & window_bit) != 0 ? holder_of(world.mws, *qp.domain, key) : nullptr;
  if (mw == nullptr || mw->type != IBV_MW_TYPE_2) return false;
  unbind(*mw);
  return true;
}

std::byte* local_memory(World& world, const Pd& pd, const ibv_sge& sge, unsigned access) {
  const Mr* mr = holder_of(world.mrs, pd, sge.lkey);
  return mr != nullptr && allows(mr->grant, access) ? within(mr->grant, sge.addr, sge.length) : nullptr;
}

std::byte* remote_memory(World& world, Qp& qp, const Send& request, unsigned access) {
  if ((request.key & window_bit) == 0) {
    return local_memory(world, *qp.domain, {request.address, request.length, request.key}, access);
  }
  const Mw* mw = holder_of(world.mws, *qp.domain, request.key);
  if (mw == nullptr || !allows(mw->grant, access)) return nullptr;
  if (mw->binder != nullptr && mw->binder != &qp) return nullptr;
  const bool confined = world.profile.window_confines_peer || allows(mw->grant, IBV_ACCESS_ZERO_BASED);
  return within(confined ? mw->grant : mw->region->grant, request.address, request.length);
}

}  // namespace verbstorm::fabric
