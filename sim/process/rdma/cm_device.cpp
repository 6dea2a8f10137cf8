// The fabric's ids never have a QP of their own here, which makes them do just what the kernel's do.
#include "sim/process/rdma/cm_device.hpp"

#include <rdma/rdma_cma_abi.h>

#include "sim/fabric/cm/cm.hpp"
#include "sim/process/kernel/files.hpp"

namespace verbstorm::process {
namespace {

using fabric::Id;

ib_uverbs_ah_attr kernel_form(const ibv_ah_attr& vector) {
  ib_uverbs_ah_attr form{.is_global = vector.is_global, .port_num = vector.port_num};
  std::ranges::copy(vector.grh.dgid.raw, form.grh.dgid);
  form.grh.sgid_index = vector.grh.sgid_index;
  form.grh.hop_limit = vector.grh.hop_limit;
  return form;
}

ib_uverbs_qp_attr kernel_form(const ibv_qp_attr& attributes, int mask) {
  return {.qp_attr_mask = static_cast<std::uint32_t>(mask),
          .qp_state = attributes.qp_state,
          .path_mtu = attributes.path_mtu,
          .qkey = attributes.qkey,
          .dest_qp_num = attributes.dest_qp_num,
          .qp_access_flags = attributes.qp_access_flags,
          .ah_attr = kernel_form(attributes.ah_attr),
          .max_rd_atomic = attributes.max_rd_atomic,
          .max_dest_rd_atomic = attributes.max_dest_rd_atomic,
          .port_num = attributes.port_num,
          .timeout = attributes.timeout,
          .retry_cnt = attributes.retry_cnt,
          .rnr_retry = attributes.rnr_retry};
}

rdma_conn_param library_form(const ucma_abi_conn_param& given) {
  return {given.private_data, given.private_data_len, given.responder_resources, given.initiator_depth,
          given.flow_control, given.retry_count,      given.rnr_retry_count,     given.srq,
          given.qp_num};
}

void copy_parameters(const fabric::Event& event, ucma_abi_event_resp& answer) {
  if (event.subject->datagram()) {
    const rdma_ud_param& given = event.param.ud;
    answer.param.ud = {given.qp_num, given.qkey, kernel_form(given.ah_attr), {}, given.private_data_len};
    std::ranges::copy(event.data.bytes, answer.param.ud.private_data);
    return;
  }
  const rdma_conn_param& given = event.param.conn;
  answer.param.conn = {given.qp_num,
                       0,
                       {},
                       given.private_data_len,
                       given.srq,
                       given.responder_resources,
                       given.initiator_depth,
                       given.flow_control,
                       given.retry_count,
                       given.rnr_retry_count};
  std::ranges::copy(event.data.bytes, answer.param.conn.private_data);
}

sockaddr_in6 short_form(const fabric::Address& address) {
  sockaddr_storage whole{};
  if (address.family != AF_UNSPEC) fabric::write_address(address, 0, whole);
  sockaddr_in6 form{};
  std::memcpy(&form, &whole, sizeof form);
  return form;
}

ucma_abi_query_route_resp describe_route(fabric::World& world, const Id& id) {
  ucma_abi_query_route_resp answer{.src_addr = short_form(id.local), .dst_addr = short_form(id.remote)};
  if (id.device == nullptr) return answer;
  answer.node_guid = get_device_guid(world, *id.device);
  answer.port_num = 1;
  answer.num_paths = id.state >= Id::State::route_resolved && !world.profile.iwarp ? 1 : 0;
  ib_user_path_rec& path = answer.ib_route[0];
  std::ranges::copy(id.local.host, path.sgid);
  std::ranges::copy(id.remote.host, path.dgid);
  path.pkey = 0xffff;
  path.mtu = IBV_MTU_1024;
  return answer;
}

class CmDevice final : public File {
 public:
  CmDevice(Simulation& simulation, const Process& opener)
      : File(simulation),
        world_(simulation.fabric.world()),
        channel_(*static_cast<fabric::EventChannel*>(create_event_channel(world_))),
        opener_(opener) {
    type = S_IFCHR;
    follow(channel_.fd);
  }

  Word write(Call& call, Transfer& transfer) override {
    if (&call.thread.process != &opener_) return -EACCES;  // As the kernel answers after a fork.
    Command command{call.thread, transfer.gather(call.thread)};
    const int error = obey(command);
    if (error == 0) simulation_.note_activity();
    return error != 0 ? -error : static_cast<Word>(command.bytes.size());
  }

  void release() override {
    std::vector<fabric::Ref<Id>> left;
    world_.ids.for_each([&](Id& id) {
      if (id.events_to.get() == &channel_) left.emplace_back(&id);
    });
    for (const fabric::Ref<Id>& id : left) {
      if (id.get() != nullptr) destroy_id(world_, *id.get());
    }
    destroy_event_channel(world_, channel_);
  }

 private:
  struct Command {
    Thread& thread;
    std::string bytes;

    // A library of another version may send more, or less.
    template <typename Form>
    [[nodiscard]] Form as() const {
      Form form{};
      std::memcpy(&form, bytes.data(), std::min(bytes.size(), sizeof form));
      return form;
    }
    int respond(std::uint64_t address, const auto& answer) const {
      thread.write_bytes(static_cast<Word>(address), &answer,
                         std::min<std::size_t>(as<ucma_abi_cmd_hdr>().out, sizeof answer));
      return 0;
    }
  };

  // A handle is the id's place in the fabric's pool, and its context is the library's name for it.
  Id& id_of(std::uint32_t handle, bool on_any_channel = false) {
    Id* id = world_.ids.find(handle);
    if (id == nullptr || !id->live()) throw CallFailed{ENOENT};
    if (!on_any_channel && id->events_to.get() != &channel_) throw CallFailed{EINVAL};
    return *id;
  }

  int give_event(const Command& command) {
    rdma_cm_event* taken = nullptr;
    if (const int error = get_cm_event(world_, channel_, taken)) return error;
    auto& event = *static_cast<fabric::Event*>(taken);
    ucma_abi_event_resp answer{reinterpret_cast<std::uint64_t>(event.charged_to->context),
                               event.subject->index, event.event, static_cast<std::uint32_t>(event.status)};
    copy_parameters(event, answer);
    ack_cm_event(world_, event);  // The library waits for the program's own.
    return command.respond(command.as<ucma_abi_get_event>().response, answer);
  }

  int create(const Command& command) {
    const auto given = command.as<ucma_abi_create_id>();
    rdma_cm_id* made = nullptr;
    const auto space = static_cast<rdma_port_space>(given.ps);
    if (const int error = create_id(world_, channel_, made, reinterpret_cast<void*>(given.uid), space))
      return error;
    static_cast<Id*>(made)->path.near = &opener_.cable;
    if (space == RDMA_PS_IB) made->qp_type = static_cast<ibv_qp_type>(given.qp_type);
    return command.respond(given.response, ucma_abi_create_id_resp{static_cast<Id*>(made)->index});
  }

  int resolve(const Command& command) {
    auto given = command.as<ucma_abi_resolve_ip>();
    auto* source =
        given.src_addr.sin6_family != AF_UNSPEC ? reinterpret_cast<sockaddr*>(&given.src_addr) : nullptr;
    return resolve_addr(world_, id_of(given.id), source, reinterpret_cast<sockaddr*>(&given.dst_addr),
                        static_cast<int>(given.timeout_ms));
  }

  int take_request(const Command& command) {
    const auto given = command.as<ucma_abi_accept>();
    Id& id = id_of(given.id);
    if (given.conn_param.valid == 0) return establish(world_, id);
    id.context = reinterpret_cast<void*>(given.uid);
    rdma_conn_param parameters = library_form(given.conn_param);
    return accept(world_, id, &parameters);
  }

  int tell_qp_attributes(const Command& command) {
    const auto given = command.as<ucma_abi_init_qp_attr>();
    ibv_qp_attr attributes{.qp_state = static_cast<ibv_qp_state>(given.qp_state)};
    int mask = 0;
    if (const int error = init_qp_attr(world_, id_of(given.id), attributes, mask)) return error;
    return command.respond(given.response, kernel_form(attributes, mask));
  }

  int obey(const Command& command) {
    switch (command.as<ucma_abi_cmd_hdr>().cmd) {
      case UCMA_CMD_GET_EVENT:
        return give_event(command);
      case UCMA_CMD_CREATE_ID:
        return create(command);
      case UCMA_CMD_RESOLVE_IP:
        return resolve(command);
      case UCMA_CMD_ACCEPT:
        return take_request(command);
      case UCMA_CMD_INIT_QP_ATTR:
        return tell_qp_attributes(command);
      case UCMA_CMD_DESTROY_ID: {
        const auto given = command.as<ucma_abi_destroy_id>();
        const fabric::Ref<Id> id(&id_of(given.id));
        await_attempt(world_, *id.get());
        const ucma_abi_destroy_id_resp answer{id_of(given.id).events.fetched};
        destroy_id(world_, id_of(given.id));
        return command.respond(given.response, answer);
      }
      case UCMA_CMD_BIND_IP: {
        auto given = command.as<ucma_abi_bind_ip>();
        return bind_addr(world_, id_of(given.id), reinterpret_cast<sockaddr*>(&given.addr));
      }
      case UCMA_CMD_RESOLVE_ROUTE: {
        const auto given = command.as<ucma_abi_resolve_route>();
        return resolve_route(world_, id_of(given.id), static_cast<int>(given.timeout_ms));
      }
      case UCMA_CMD_QUERY_ROUTE: {
        const auto given = command.as<ucma_abi_query>();
        return command.respond(given.response, describe_route(world_, id_of(given.id)));
      }
      case UCMA_CMD_CONNECT: {
        const auto given = command.as<ucma_abi_connect>();
        rdma_conn_param parameters = library_form(given.conn_param);
        return connect(world_, id_of(given.id), &parameters);
      }
      case UCMA_CMD_LISTEN: {
        const auto given = command.as<ucma_abi_listen>();
        const int error = listen(world_, id_of(given.id), static_cast<int>(given.backlog));
        if (error == 0) simulation_.note_listener();
        return error;
      }
      case UCMA_CMD_REJECT: {
        const auto given = command.as<ucma_abi_reject>();
        return reject(world_, id_of(given.id), given.private_data, given.private_data_len);
      }
      case UCMA_CMD_DISCONNECT:
        return send_disconnect(world_, id_of(command.as<ucma_abi_disconnect>().id));
      case UCMA_CMD_NOTIFY: {
        const auto given = command.as<ucma_abi_notify>();
        return notify(world_, id_of(given.id), static_cast<ibv_event_type>(given.event));
      }
      case UCMA_CMD_SET_OPTION: {
        const auto given = command.as<ucma_abi_set_option>();
        auto value = command.thread.read_array<char>(static_cast<Word>(given.optval), given.optlen);
        return set_option(world_, id_of(given.id), static_cast<int>(given.level),
                          static_cast<int>(given.optname), value.data(), value.size());
      }
      case UCMA_CMD_MIGRATE_ID: {
        const auto given = command.as<ucma_abi_migrate_id>();
        Id& id = id_of(given.id, true);
        if (const int error = migrate_id(world_, id, channel_)) return error;
        return command.respond(given.response, ucma_abi_migrate_resp{id.events.fetched});
      }
      case UCMA_CMD_JOIN_IP_MCAST:
      case UCMA_CMD_JOIN_MCAST:
        simulation_.refuse(command.thread, "multicast (rdma_join_multicast)");
      default:  // Those for AF_IB among them. The library tries one, and then does without.
        return ENOSYS;
    }
  }

  fabric::World& world_;
  fabric::EventChannel& channel_;
  const Process& opener_;
};

}  // namespace

Reply open_cm_device(Call& call, int flags) {
  Simulation& simulation = call.simulation();
  return simulation.files->open(call.thread, std::make_shared<CmDevice>(simulation, call.thread.process),
                                flags);
}

}  // namespace verbstorm::process
