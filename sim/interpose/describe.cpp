#include "sim/interpose/describe.hpp"

#include <fmt/format.h>

#include "sim/core/units.hpp"
#include "sim/faults/names.hpp"

namespace verbstorm::interpose {
namespace {

using namespace faults;

std::string_view opcode_name(ibv_wr_opcode opcode) {
  constexpr std::string_view names[] = {"WRITE",   "WRITE_WITH_IMM", "SEND",          "SEND_WITH_IMM",
                                        "READ",    "CMP_AND_SWP",    "FETCH_AND_ADD", "LOCAL_INV",
                                        "BIND_MW", "SEND_WITH_INV"};
  return static_cast<std::size_t>(opcode) < std::size(names) ? names[opcode] : "other";
}

std::string_view opcode_name(ibv_wc_opcode opcode) {
  constexpr std::string_view names[] = {"SEND",      "WRITE",   "READ",     "COMP_SWAP",
                                        "FETCH_ADD", "BIND_MW", "LOCAL_INV"};
  if (opcode == IBV_WC_RECV) return "RECV";
  if (opcode == IBV_WC_RECV_RDMA_WITH_IMM) return "RECV_RDMA_WITH_IMM";
  return static_cast<std::size_t>(opcode) < std::size(names) ? names[opcode] : "other";
}

std::string chain_text(const ibv_send_wr* request) {
  constexpr int shown = 4;
  std::string text;
  for (int index = 0; request != nullptr && index <= shown; ++index, request = request->next) {
    text += index == 0 ? " " : "+";
    text += index == shown ? "..." : opcode_name(request->opcode);
  }
  return text;
}

void add_object(TraceLine& line, ObjectRef object) {
  if (!object) return;
  line.objects.push_back(object);
  line.text += " " + to_string(object);
}

std::string describe_outage(const Outage& outage) {
  std::string text = outage.kind == Outage::Kind::down   ? "link down"
                     : outage.kind == Outage::Kind::loss ? fmt::format("{}% loss", outage.percent)
                                                         : "no route";
  if (outage.length != never) text += " for " + format_duration(outage.length);
  return outage.times > 1 ? fmt::format("{}, {} times", text, outage.times) : text;
}

// The sort of an action, and the event or status that it brings.
std::pair<std::string_view, std::string_view> action_words(const Action& action) {
  if (const auto* fail = std::get_if<Fail>(&action)) return {"fail", fail->posted > 0 ? "part-way" : ""};
  if (const auto* become = std::get_if<BecomeEvent>(&action)) return {"become", name(become->event)};
  if (const auto* become = std::get_if<BecomeStatus>(&action)) return {"become", name(become->status)};
  if (const auto* raise = std::get_if<RaiseEvent>(&action)) return {"raise", name(raise->event)};
  if (const auto* raise = std::get_if<RaiseAsync>(&action)) return {"raise", name(raise->event)};
  if (std::holds_alternative<RaiseQpError>(action)) return {"raise", qp_error_name};
  if (const auto* outage = std::get_if<Outage>(&action)) return {"network", name(outage->kind)};
  if (const auto* crash = std::get_if<Crash>(&action)) return {"crash", crash->silent ? "silent" : ""};
  if (std::holds_alternative<Delay>(action)) return {"delay", ""};
  if (std::holds_alternative<DelayAfter>(action)) return {"delay_after", ""};
  return {std::holds_alternative<Hold>(action) ? "hold" : "drop", ""};
}

}  // namespace

bool is_data_path(Op op) {
  switch (op) {
    case Op::ibv_post_send:
    case Op::ibv_post_recv:
    case Op::ibv_post_srq_recv:
    case Op::ibv_poll_cq:
    case Op::ibv_req_notify_cq:
    case Op::ibv_get_cq_event:
    case Op::ibv_ack_cq_events:
    case Op::ibv_bind_mw:
    case Op::ibv_start_poll:
    case Op::ibv_next_poll:
    case Op::ibv_end_poll:
    case Op::ibv_wr_start:
    case Op::ibv_wr_complete:
    case Op::ibv_wr_abort:
      return true;
    default:
      return false;
  }
}

TraceLine describe_call(const Call& call, checks::Checker& checker) {
  TraceLine line{is_data_path(call.op) ? TraceKind::data : TraceKind::call,
                 std::string(name(Point::call(call.op)))};
  for (const ObjectRef object : checker.objects(call)) add_object(line, object);
  if (call.op == Op::ibv_post_send) line.text += chain_text(std::get<1>(call.args<Op::ibv_post_send>()));
  if (call.error != 0) line.remark = errno_name(call.error);
  return line;
}

TraceLine describe_point(Point point, ObjectRef object) {
  TraceLine line{TraceKind::event, std::string(name(point))};
  add_object(line, object);
  return line;
}

TraceLine describe_event(const rdma_cm_event& event, checks::Checker& checker) {
  TraceLine line = describe_point(Point::event(event.event), checker.subject(event.id).object);
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    line.text += " on";
    add_object(line, checker.subject(event.listen_id).object);
  }
  if (event.status != 0) {
    line.remark =
        "status " + (event.status < 0 ? "-" + errno_name(event.status) : std::to_string(event.status));
  }
  return line;
}

TraceLine describe_event(const ibv_async_event& event, ObjectRef object) {
  TraceLine line{TraceKind::event, std::string(name(event.event_type))};
  add_object(line, object);
  return line;
}

TraceLine describe_completion(const ibv_wc& completion, ObjectRef qp, ObjectRef cq) {
  TraceLine line{TraceKind::data, "completion"};
  add_object(line, qp ? qp : cq);
  if (qp) line.objects.push_back(cq);
  if (completion.status == IBV_WC_SUCCESS) {
    line.text += fmt::format(" {}", opcode_name(completion.opcode));
  } else {
    line.remark = name(completion.status);
  }
  return line;
}

std::string describe_action(const Action& action) {
  if (const auto* fail = std::get_if<Fail>(&action)) {
    return fmt::format("fails with {}{}", errno_name(fail->error),
                       fail->posted > 0 ? fmt::format(" after {} posted", fail->posted) : "");
  }
  if (const auto* delay = std::get_if<Delay>(&action)) return "held for " + format_duration(delay->time);
  if (const auto* delay = std::get_if<DelayAfter>(&action))
    return "then held for " + format_duration(delay->time);
  if (const auto* hold = std::get_if<Hold>(&action)) return fmt::format("held until {}", name(hold->until));
  if (std::holds_alternative<Drop>(action)) return "dropped";
  if (const auto* outage = std::get_if<Outage>(&action)) return describe_outage(*outage);
  if (const auto* crash = std::get_if<Crash>(&action))
    return crash->silent ? "its machine dies" : "the process is killed";
  const auto [sort, event] = action_words(action);
  return fmt::format("{}s {}", sort, event);
}

CoverageName::CoverageName(const Fault& fault) {
  const auto [sort, event] = action_words(fault.action);
  for (const std::string_view word : {name(fault.at), sort, event}) add(word);
}

void CoverageName::add(std::string_view word) {
  if (word.empty()) return;
  if (size_ > 0) letters_.at(size_++) = ' ';
  size_ += word.copy(letters_.data() + size_, letters_.size() - size_);
}

}  // namespace verbstorm::interpose
