#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace verbstorm {

// All that differs between the simulated devices. profile.cpp has the values and their reasons.
struct Profile {
  enum class Rounding : std::uint8_t { exact, power_of_two, power_of_two_less_one };
  enum class LatePost : std::uint8_t { flushes, receive_waits_for_send, never_completes };
  enum class ErrorFields : std::uint8_t { junk, zero, opcode_kept };

  std::string_view name;
  // Connections are TCP streams: sends complete once buffered, any error closes the connection, and there
  // is no immediate data, RNR retry, UD, atomic or window.
  bool iwarp = false;

  // Limits.
  std::uint32_t max_queue = 0;
  std::uint32_t max_cqe = 0;
  std::uint32_t max_sge = 0;
  std::uint32_t max_inline = 0;
  std::uint8_t max_reads = 0;

  // Queues.
  Rounding rounding = Rounding::exact;
  bool inline_fills_sges = false;  // The room for a request's SGEs can take inline data, asked for or not.
  bool hides_rounding = false;     // A new QP's caps are given back as they were asked for.
  bool slots_freed_by_poll = false;
  int queue_full = 0;  // What a post returns.
  int bad_request = 0;
  int send_too_early = 0;
  bool doorbell_hides_error = false;  // A chain that fails part-way on an idle queue returns 0.
  bool receive_needs_sge = false;
  bool ignores_solicited = false;
  bool overrun_is_fatal = false;
  bool purges_on_destroy = false;

  // Errors.
  LatePost late_post = LatePost::flushes;  // On a QP that is already in error.
  ErrorFields error_fields = ErrorFields::junk;
  std::optional<ibv_wc_status> local_error_status;  // Stands for every error found before sending.
  ibv_wc_status short_receive_status = IBV_WC_SUCCESS;
  ibv_wc_status short_receive_sender_status = IBV_WC_SUCCESS;
  bool seven_retries_is_for_ever = false;

  bool link_down_takes_routes = false;    // Or else it is only a loss of carrier.
  bool reports_responder_errors = false;  // As asynchronous events.
  bool raises_comm_est = false;
  bool raises_last_wqe = false;

  // Keys.
  bool window_confines_peer = false;

  int dereg_under_window = 0;
  unsigned invalidated_flag = 0;
  unsigned receive_flags = 0;  // Set in every receive completion.
};

// "strict", "rxe" or "siw". Throws BadInput for any other.
const Profile& profile_named(std::string_view name);

}  // namespace verbstorm
