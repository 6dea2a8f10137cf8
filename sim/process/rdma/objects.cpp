// Making, changing and destroying verbs objects.

#include <fmt/core.h>

#include "sim/process/rdma/verbs.hpp"

namespace verbstorm::process {
namespace {

using fabric::Ah;
using fabric::CompChannel;
using fabric::Context;
using fabric::Cq;
using fabric::Mr;
using fabric::Mw;
using fabric::Pd;
using fabric::Qp;
using fabric::Srq;

// Changes part of a structure in the program.
template <typename Structure>
int amend(const Call& call, const auto& change) {
  auto structure = call.thread.read<Structure>(call.args[0]);
  change(structure);
  call.thread.write(call.args[0], structure);
  return 0;
}

// Runs a verb that fills in a structure, and passes that on.
template <typename Structure>
int fill_in(const Call& call, Word address, const auto& verb) {
  Structure structure{};
  const int error = verb(structure);
  if (error == 0) call.thread.write(address, structure);
  return error;
}

fabric::Device& only_device(fabric::World& world) {
  return *world.topology.ports().front().device;
}

}  // namespace

template <typename Made>
Made& Verbs::adopt(Call& call, Made* made) {
  if (made == nullptr) throw CallFailed{errno};
  handles_.insert_or_assign({call.thread.process.id, call.args[0]}, Handle{made, ++last_serial_});
  addresses_[made] = call.args[0];
  return *made;
}

Word Verbs::address_of(const void* object) const {
  const auto found = addresses_.find(object);
  return found != addresses_.end() ? found->second : 0;
}

const Cq* Verbs::cq_at(const Process& process, Word address) const {
  const auto found = handles_.find({process.id, address});
  Cq* const* cq = found != handles_.end() ? std::get_if<Cq*>(&found->second.object) : nullptr;
  return cq != nullptr ? *cq : nullptr;
}

Word Verbs::describe(Call& call) {
  const auto verb = static_cast<Verb>(call.number);
  if (verb == Verb::describe_device) {
    ibv_device device = only_device(world_);
    const std::string name = device_name(world_.profile);
    const auto set = [](auto& field, const std::string& text) { *std::ranges::copy(text, field).out = '\0'; };
    set(device.name, name);
    set(device.dev_name, "uverbs0");
    set(device.dev_path, "/sys/class/infiniband_verbs/uverbs0");
    set(device.ibdev_path, "/sys/class/infiniband/" + name);
    call.thread.write(call.args[0], device);
    call.thread.write(call.args[1], get_device_guid(world_, only_device(world_)));
    return 0;
  }
  auto& context = object_at<Context>(call, call.args[0]);
  const auto port = static_cast<std::uint8_t>(call.args[1]);
  if (verb == Verb::query_device) {
    return fill_in<ibv_device_attr>(call, call.args[1],
                                    [&](auto& into) { return query_device(world_, context, into); });
  }
  if (verb == Verb::query_port) {
    return fill_in<ibv_port_attr>(call, call.args[2], [&](auto& into) {
      return query_port(world_, context, port, &into, sizeof into);
    });
  }
  if (verb == Verb::query_gid) {
    return fill_in<ibv_gid>(call, call.args[3], [&](auto& into) {
      return query_gid(world_, context, port, call.number_at(2), into);
    });
  }
  return fill_in<__be16>(call, call.args[3], [&](auto& into) {
    return query_pkey(world_, context, port, call.number_at(2), into);
  });
}

Word Verbs::create(Call& call) {
  Thread& thread = call.thread;
  const auto opened = [&](Word descriptor) {
    if (descriptor < 0) forget(call), throw CallFailed{static_cast<int>(-descriptor)};
    return static_cast<int>(descriptor);
  };
  switch (static_cast<Verb>(call.number)) {
    case Verb::open_device: {
      Context& context = adopt(call, fabric::context_of(open_device(world_, only_device(world_))));
      context.space = &thread.process;
      context.cable = &thread.process.cable;
      const int descriptor = opened(open_async_events(thread, context));
      return amend<ibv_context>(call, [&](ibv_context& own) {
        own.async_fd = descriptor;
        own.num_comp_vectors = context.context.num_comp_vectors;
      });
    }
    case Verb::create_comp_channel: {
      auto* made =
          static_cast<CompChannel*>(create_comp_channel(world_, object_at<Context>(call, call.args[1])));
      const int descriptor = opened(open_cq_events(thread, adopt(call, made)));
      return amend<ibv_comp_channel>(call, [&](ibv_comp_channel& own) { own.fd = descriptor; });
    }
    case Verb::alloc_pd: {
      const Pd& pd = adopt(call, static_cast<Pd*>(alloc_pd(world_, object_at<Context>(call, call.args[1]))));
      thread.write(call.args[0], ibv_pd{pd});
      return 0;
    }
    case Verb::reg_mr: {
      ibv_mr* made = reg_mr_iova(
          world_, object_at<Pd>(call, call.args[1]), reinterpret_cast<void*>(call.args[2]),
          static_cast<std::size_t>(call.args[3]), static_cast<std::uint64_t>(call.args[4]), call.args[5]);
      thread.write(call.args[0], ibv_mr{adopt(call, static_cast<Mr*>(made))});
      return 0;
    }
    case Verb::alloc_mw: {
      ibv_mw* made =
          alloc_mw(world_, object_at<Pd>(call, call.args[1]), static_cast<ibv_mw_type>(call.args[2]));
      thread.write(call.args[0], ibv_mw{adopt(call, static_cast<Mw*>(made))});
      return 0;
    }
    case Verb::create_ah: {
      auto attributes = thread.read<ibv_ah_attr>(call.args[2]);
      ibv_ah* made = create_ah(world_, object_at<Pd>(call, call.args[1]), attributes);
      thread.write(call.args[0], ibv_ah{adopt(call, static_cast<Ah*>(made))});
      return 0;
    }
    default:
      return create_queue(call);
  }
}

Word Verbs::create_queue(Call& call) {
  Thread& thread = call.thread;
  if (static_cast<Verb>(call.number) == Verb::create_cq) {
    auto* channel = maybe_object<CompChannel>(call, reinterpret_cast<void*>(call.args[3]));
    const Cq& cq =
        adopt(call, static_cast<Cq*>(create_cq(world_, object_at<Context>(call, call.args[1]),
                                               call.number_at(2), nullptr, channel, call.number_at(4))));
    thread.write(call.args[0], ibv_cq{.handle = cq.handle, .cqe = cq.cqe});
    return 0;
  }
  auto& pd = object_at<Pd>(call, call.args[1]);
  if (static_cast<Verb>(call.number) == Verb::create_srq) {
    auto attributes = thread.read<ibv_srq_init_attr>(call.args[2]);
    const Srq& srq = adopt(call, static_cast<Srq*>(create_srq(world_, pd, attributes)));
    thread.write(call.args[0], ibv_srq{.handle = srq.handle});
    thread.write(call.args[2], attributes);
    return 0;
  }
  auto attributes = thread.read<ibv_qp_init_attr>(call.args[2]);
  attributes.send_cq = maybe_object<Cq>(call, attributes.send_cq);
  attributes.recv_cq = maybe_object<Cq>(call, attributes.recv_cq);
  attributes.srq = maybe_object<Srq>(call, attributes.srq);
  const Qp& qp = adopt(call, static_cast<Qp*>(create_qp(world_, pd, attributes)));
  thread.write(call.args[0], ibv_qp{.handle = qp.handle, .qp_num = qp.qp_num});
  thread.write(call.args[2] + Word{offsetof(ibv_qp_init_attr, cap)}, attributes.cap);
  return 0;
}

Word Verbs::modify(Call& call) {
  Thread& thread = call.thread;
  const Word subject = call.args[0];
  switch (static_cast<Verb>(call.number)) {
    case Verb::req_notify_cq:
      return req_notify_cq(world_, object_at<Cq>(call, subject), call.number_at(1));
    case Verb::resize_cq: {
      auto& cq = object_at<Cq>(call, subject);
      if (const int error = resize_cq(world_, cq, call.number_at(1))) return error;
      return amend<ibv_cq>(call, [&](ibv_cq& own) { own.cqe = cq.cqe; });
    }
    case Verb::rereg_mr: {
      const int flags = call.number_at(1);
      Pd* pd = (flags & IBV_REREG_MR_CHANGE_PD) != 0 ? &object_at<Pd>(call, call.args[2]) : nullptr;
      return rereg_mr(world_, object_at<Mr>(call, subject), flags, pd, reinterpret_cast<void*>(call.args[3]),
                      static_cast<std::size_t>(call.args[4]), call.number_at(5));
    }
    case Verb::modify_srq: {
      auto attributes = thread.read<ibv_srq_attr>(call.args[1]);
      return modify_srq(world_, object_at<Srq>(call, subject), attributes, call.number_at(2));
    }
    case Verb::query_srq:
      return fill_in<ibv_srq_attr>(call, call.args[1], [&](auto& into) {
        return query_srq(world_, object_at<Srq>(call, subject), into);
      });
    case Verb::modify_qp: {
      auto attributes = thread.read<ibv_qp_attr>(call.args[1]);
      simulation_.note_activity();
      return modify_qp(world_, object_at<Qp>(call, subject), attributes, call.number_at(2));
    }
    default: {
      ibv_qp_init_attr initial{};
      const int error = fill_in<ibv_qp_attr>(call, call.args[1], [&](auto& into) {
        return query_qp(world_, object_at<Qp>(call, subject), into, call.number_at(2), initial);
      });
      if (error == 0) thread.write(call.args[3], initial);
      return error;
    }
  }
}

int Verbs::destroy(Object object) {
  struct {
    fabric::World& world;
    int operator()(Context* context) const { return close_device(world, *context); }
    int operator()(Pd* pd) const { return dealloc_pd(world, *pd); }
    int operator()(Mr* mr) const { return dereg_mr(world, *mr); }
    int operator()(Mw* mw) const { return dealloc_mw(world, *mw); }
    int operator()(Ah* ah) const { return destroy_ah(world, *ah); }
    int operator()(CompChannel* channel) const { return destroy_comp_channel(world, *channel); }
    int operator()(Cq* cq) const { return destroy_cq(world, *cq); }
    int operator()(Srq* srq) const { return destroy_srq(world, *srq); }
    int operator()(Qp* qp) const { return destroy_qp(world, *qp); }
  } const destroyer{world_};
  return std::visit(destroyer, object);
}

// The handle goes first: the destroy of an iWARP QP may sleep, and the process die meanwhile.
Word Verbs::forget(Call& call) {
  auto node = handles_.extract({call.thread.process.id, call.args[0]});
  if (!node) return call.thread.process.forked ? EACCES : EINVAL;
  const int error = destroy(node.mapped().object);
  if (error != 0) handles_.insert(std::move(node));
  return error;
}

void Verbs::release(const Process& process) {
  std::vector<Handle> left;
  std::erase_if(handles_, [&](const auto& each) {
    if (each.first.first == process.id) left.push_back(each.second);
    return each.first.first == process.id;
  });
  // An object depends only on older ones, but for a window, which may be bound to anything.
  std::ranges::sort(left, std::greater{}, [](const Handle& handle) {
    return std::pair{std::holds_alternative<Mw*>(handle.object), handle.serial};
  });
  for (const Handle& handle : left) destroy(handle.object);
}

Word Verbs::answer(Call& call) {
  switch (static_cast<Verb>(call.number)) {
    case Verb::poll_cq:
      return poll(call);
    case Verb::post_send:
      return post_sends(call);
    case Verb::post_recv:
    case Verb::post_srq_recv:
      return post_receives(call);
    case Verb::bind_mw:
      return bind_window(call);
    case Verb::destroy:
      return forget(call);
    case Verb::describe_device:
    case Verb::query_device:
    case Verb::query_port:
    case Verb::query_gid:
    case Verb::query_pkey:
      return describe(call);
    case Verb::req_notify_cq:
    case Verb::resize_cq:
    case Verb::rereg_mr:
    case Verb::modify_srq:
    case Verb::query_srq:
    case Verb::modify_qp:
    case Verb::query_qp:
      return modify(call);
    default:
      return create(call);
  }
}

}  // namespace verbstorm::process
