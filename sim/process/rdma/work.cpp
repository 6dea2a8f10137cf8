// Posting and polling. Requests are copied from the program, and payloads stay where they are until they are
// due.

#include "sim/process/rdma/verbs.hpp"

namespace verbstorm::process {
namespace {

template <typename Request>
struct Copied {
  Word address;
  Request request;
  std::vector<ibv_sge> sges;
  std::vector<std::vector<char>> inline_data;
};

// Far more than any profile allows, so the fabric refuses what is cut short here.
constexpr int most_sges = 256;
constexpr std::uint32_t most_inline = 1 << 16;
constexpr std::size_t longest_chain = 1 << 20;

template <typename Request>
std::deque<Copied<Request>> copy_chain(Thread& thread, Word first) {
  std::deque<Copied<Request>> chain;
  for (Word at = first; at != 0 && chain.size() < longest_chain;) {
    Copied<Request>& each = chain.emplace_back(Copied<Request>{at, thread.read<Request>(at)});
    Request& request = each.request;
    at = reinterpret_cast<Word>(std::exchange(request.next, nullptr));
    request.num_sge = std::min(request.num_sge, most_sges);
    if (request.sg_list == nullptr) request.num_sge = std::min(request.num_sge, 0);
    each.sges =
        thread.read_array<ibv_sge>(reinterpret_cast<Word>(request.sg_list), std::max(request.num_sge, 0));
    request.sg_list = each.sges.data();
    if (chain.size() > 1) chain[chain.size() - 2].request.next = &request;
  }
  return chain;
}

template <typename Request>
void report_bad(const Call& call, const std::deque<Copied<Request>>& chain, const Request* bad) {
  for (const Copied<Request>& each : chain) {
    if (&each.request == bad && call.args[2] != 0) call.thread.write(call.args[2], each.address);
  }
}

}  // namespace

Word Verbs::poll(Call& call) try {
  constexpr int most = 4096;
  std::vector<ibv_wc> found(static_cast<std::size_t>(std::clamp(call.number_at(1), 0, most)));
  const int count = poll_cq(world_, object_at<fabric::Cq>(call, call.args[0]), static_cast<int>(found.size()),
                            found.data());
  if (count > 0) {
    call.thread.write_bytes(call.args[2], found.data(), static_cast<std::size_t>(count) * sizeof(ibv_wc));
    simulation_.note_activity();
  } else {
    call.thread.looked_in_vain();
  }
  return count;
} catch (const CallFailed& failure) {
  return -failure.error;
}

Word Verbs::post_sends(Call& call) {
  auto& qp = object_at<fabric::Qp>(call, call.args[0]);
  auto chain = copy_chain<ibv_send_wr>(call.thread, call.args[1]);
  for (Copied<ibv_send_wr>& each : chain) {
    ibv_send_wr& request = each.request;
    if (qp.datagram) request.wr.ud.ah = maybe_object<fabric::Ah>(call, request.wr.ud.ah);
    if (request.opcode == IBV_WR_BIND_MW) {
      ibv_mw* own = std::exchange(request.bind_mw.mw, maybe_object<fabric::Mw>(call, request.bind_mw.mw));
      if (own != nullptr)
        request.bind_mw.mw->rkey = call.thread.read<ibv_mw>(reinterpret_cast<Word>(own)).rkey;
      request.bind_mw.bind_info.mr = maybe_object<fabric::Mr>(call, request.bind_mw.bind_info.mr);
    }
    if ((request.send_flags & IBV_SEND_INLINE) == 0) continue;
    for (ibv_sge& sge : each.sges) {
      sge.length = std::min(sge.length, most_inline);
      const auto& data = each.inline_data.emplace_back(
          call.thread.read_array<char>(static_cast<Word>(sge.addr), sge.length));
      sge.addr = reinterpret_cast<std::uintptr_t>(data.data());
    }
  }
  if (chain.empty()) return 0;
  const bool all_or_nothing = call.args[3] != 0;
  if (all_or_nothing) {
    if (const int error = check_batch(world_, qp, chain.front().request)) return error;
  }
  ibv_send_wr* bad = nullptr;
  const int error = post_send(world_, qp, &chain.front().request, &bad);
  report_bad(call, chain, bad);
  error == 0 ? simulation_.note_activity() : call.thread.looked_in_vain();
  return error;
}

Word Verbs::post_receives(Call& call) {
  auto chain = copy_chain<ibv_recv_wr>(call.thread, call.args[1]);
  ibv_recv_wr* first = chain.empty() ? nullptr : &chain.front().request;
  ibv_recv_wr* bad = nullptr;
  const int error = static_cast<Verb>(call.number) == Verb::post_recv
                        ? post_recv(world_, object_at<fabric::Qp>(call, call.args[0]), first, &bad)
                        : post_srq_recv(world_, object_at<fabric::Srq>(call, call.args[0]), first, &bad);
  report_bad(call, chain, bad);
  return error;
}

Word Verbs::bind_window(Call& call) {
  auto& mw = object_at<fabric::Mw>(call, call.args[1]);
  auto bind = call.thread.read<ibv_mw_bind>(call.args[2]);
  bind.bind_info.mr = maybe_object<fabric::Mr>(call, bind.bind_info.mr);
  const int error = bind_mw(world_, object_at<fabric::Qp>(call, call.args[0]), mw, bind);
  call.thread.write(call.args[1] + Word{offsetof(ibv_mw, rkey)}, mw.rkey);
  return error;
}

}  // namespace verbstorm::process
