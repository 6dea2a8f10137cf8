#include "sim/fabric/profile.hpp"

#include <cerrno>
#include <string>

#include "sim/core/failure.hpp"

namespace verbstorm {
namespace {

// No one device: wherever hardware has a choice, the one that punishes a careless program.
constexpr Profile strict{
    .name = "strict",
    .max_queue = 32768,
    .max_cqe = 4194303,
    .max_sge = 30,
    .max_inline = 256,
    .max_reads = 16,
    .rounding = Profile::Rounding::exact,  // Spare slots hide wrong arithmetic.
    .slots_freed_by_poll = true,           // mlx5 learns of progress only from a completion.
    .queue_full = ENOMEM,
    .bad_request = EINVAL,
    .send_too_early = EINVAL,
    .overrun_is_fatal = true,   // The specification fails the CQ and the QPs that use it.
    .purges_on_destroy = true,  // mlx5 takes a destroyed QP's completions out of its CQs.
    .late_post = Profile::LatePost::flushes,
    .error_fields = Profile::ErrorFields::junk,  // Only wr_id, status, qp_num and vendor_err are defined.
    .short_receive_status = IBV_WC_LOC_LEN_ERR,
    .short_receive_sender_status = IBV_WC_REM_INV_REQ_ERR,
    .reports_responder_errors = true,
    .raises_comm_est = true,
    .raises_last_wqe = true,
    .window_confines_peer = true,
    .dereg_under_window = EBUSY,
    .invalidated_flag = IBV_WC_WITH_INV,
};

// Soft-RoCE in Linux 6.12 under rdma-core 44. The contract suite holds these values to the real device.
constexpr Profile rxe{
    .name = "rxe",
    .max_queue = 1048576,
    .max_cqe = 32767,
    .max_sge = 32,
    .max_inline = 512,
    .max_reads = 128,
    .rounding = Profile::Rounding::power_of_two_less_one,  // A ring with one slot kept empty.
    .inline_fills_sges = true,
    .queue_full = ENOMEM,
    .bad_request = EINVAL,
    .send_too_early = EINVAL,
    .late_post = Profile::LatePost::receive_waits_for_send,  // Only a send enters the kernel.
    .error_fields = Profile::ErrorFields::zero,              // So a flushed receive reads as a SEND.
    .local_error_status = IBV_WC_WR_FLUSH_ERR,  // The flush overtakes the request that caused it.
    .short_receive_status = IBV_WC_LOC_QP_OP_ERR,
    .short_receive_sender_status = IBV_WC_REM_OP_ERR,
    .seven_retries_is_for_ever = true,  // The specification says so of RNR retries alone.

    .raises_last_wqe = true,
    .window_confines_peer = false,  // It checks the range against the region beneath.
    .dereg_under_window = EINVAL,
    .invalidated_flag = 0x4,  // The kernel's own flag, passed on untranslated.
    .receive_flags = IBV_WC_GRH,
};

// Soft-iWARP, of the same versions.
constexpr Profile siw{
    .name = "siw",
    .iwarp = true,
    .max_queue = 32768,
    .max_cqe = 3276800,
    .max_sge = 6,
    .max_inline = 80,
    .max_reads = 128,
    .rounding = Profile::Rounding::power_of_two,
    .inline_fills_sges = true,  // It takes up to its limit, whatever was asked for.
    .hides_rounding = true,
    .queue_full = -ENOMEM,  // Its library returns negative numbers, against the manual.
    .bad_request = -EINVAL,
    .send_too_early = -1,          // The result of a system call, as it is.
    .doorbell_hides_error = true,  // The doorbell's result overwrites the error; only bad_wr tells.
    .receive_needs_sge = true,
    .ignores_solicited = true,                        // The driver never marks a completion so.
    .late_post = Profile::LatePost::never_completes,  // So a drain marker never comes back.
    .error_fields = Profile::ErrorFields::opcode_kept,
    .local_error_status = IBV_WC_LOC_QP_OP_ERR,
    .short_receive_status = IBV_WC_LOC_LEN_ERR,
    .link_down_takes_routes = true,  // As in the guest, where only siw survives its interface being set down.
};

}  // namespace

const Profile& profile_named(std::string_view name) {
  for (const Profile* profile : {&strict, &rxe, &siw}) {
    if (profile->name == name) return *profile;
  }
  throw BadInput("there is no profile \"" + std::string(name) + "\": choose strict, rxe or siw");
}

}  // namespace verbstorm
