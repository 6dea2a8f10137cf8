#include "sim/targets/rtrs/referee/requests.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "sim/core/units.hpp"

namespace verbstorm::scenario {

void RequestCheck::submitting(Order& order, bool trusted, int client) {
  order.id = ++last_id_;
  entries_.emplace_hint(
      entries_.end(), order.id,
      Entry{.order = order, .trusted = trusted, .failures_before = failures_[client], .client = client});
}

void RequestCheck::accepted(std::uint64_t id) {
  if (const auto found = entries_.find(id); found != entries_.end()) found->second.accepted = true;
}

void RequestCheck::not_sent(std::uint64_t id, int error) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.fate != Fate::in_flight) {
    report_("double-completion", fmt::format("request {} completed, and its submission failed too", id));
    return;
  }
  if (found->second.runs > 0) {
    report_("unsent-request-ran",
            fmt::format("the server ran request {}, whose submission then failed with {}", id,
                        errno_name(error)));
  }
  found->second.fate = Fate::not_sent;
  found->second.error = error;
  // A full queue is routine, and must not make the record grow.
  if (error == EAGAIN) entries_.erase(found);
}

bool RequestCheck::completed(std::uint64_t id, int error) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.fate != Fate::in_flight) {
    const bool refused = found != entries_.end() && found->second.fate == Fate::not_sent;
    report_("double-completion", fmt::format("request {} completed {}", id,
                                             refused ? "after its submission had failed" : "twice"));
    return false;
  }
  Entry& entry = found->second;
  if (entry.trusted) check_outcome(entry, error);
  if (entry.trusted && error != ECONNABORTED && !may_straggle(id)) {
    entries_.erase(found);
  } else {
    entry.fate = Fate::unknown;
  }
  return true;
}

bool RequestCheck::may_straggle(std::uint64_t id) const {
  const auto found = stragglers_ ? entries_.find(id) : entries_.end();
  return found != entries_.end() && failures_during(found->second) > 0;
}

void RequestCheck::check_outcome(const Entry& entry, int error) {
  if (error == 0 && !entry.succeeded) {
    report_("unreported-failure",
            fmt::format("request {} completed with success, but the server {}", entry.order.id,
                        entry.runs == 0 ? "never ran it" : "did not answer so"));
  } else if (error != 0 && error != entry.error && failures_during(entry) == 0 && entry.runs > 0) {
    report_("wrong-error",
            fmt::format("request {} failed with {}, which the server did not answer, and no path failed",
                        entry.order.id, errno_name(error)));
  }
}

void RequestCheck::needlessly_aborted(std::uint64_t id) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || !found->second.trusted || found->second.error == ECONNABORTED) return;
  report_("wrong-error",
          fmt::format("request {} failed with ECONNABORTED, though a path was connected all along", id));
}

bool RequestCheck::running(const Order& header, std::size_t size, bool write) {
  const auto found = entries_.find(header.id);
  if (found == entries_.end() && header.id != 0 && header.id <= last_id_) {
    report_("late-request",
            fmt::format("the server ran request {} after the client had its answer", header.id));
    return false;
  }
  if (found == entries_.end() || found->second.order != header || size != header.size ||
      write != (header.write != 0)) {
    report_("forged-request", fmt::format("the server was given a {} of {} bytes that no client sent",
                                          write ? "write" : "read", size));
    return false;
  }
  Entry& entry = found->second;
  if (entry.fate == Fate::not_sent) {
    report_("unsent-request-ran",
            fmt::format("the server ran request {}, whose submission had failed with {}", header.id,
                        errno_name(entry.error)));
    return false;
  }
  if (++entry.runs > 1 + failures_during(entry)) {
    report_("duplicate-request",
            fmt::format("the server ran request {} again, with no failover to explain it", header.id));
  }
  return true;
}

void RequestCheck::answered(std::uint64_t id, int error) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  found->second.succeeded |= error == 0;
  if (error != 0) found->second.error = error;
}

void RequestCheck::distrust(int client) {
  for (auto& [id, entry] : entries_) entry.trusted &= entry.client != client;
}

void RequestCheck::closed(int client) {
  for (const auto& [id, entry] : entries_) {
    if (entry.fate != Fate::in_flight || !entry.accepted || entry.client != client) continue;
    report_("lost-request",
            fmt::format("request {} was accepted, and the session closed without completing it", id));
    return;
  }
}

}  // namespace verbstorm::scenario
