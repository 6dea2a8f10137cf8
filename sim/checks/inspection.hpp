#pragma once

#include <fmt/core.h>
#include <set>

#include <initializer_list>
#include <span>

#include "sim/checks/checker.hpp"
#include "sim/checks/ledger.hpp"

namespace verbstorm::checks {

// A call that has passed before() and not yet after().
struct OpenCall {
  Op op{};
  TaskId task = 0;
  // Found before the call, since by its end the address may be another object's.
  Link subject;
  std::uint64_t serial = 0;
  std::uint32_t requests = 0;  // How many a post added to its queue.
};

// All that the checks of one run share.
struct Records {
  Environment& environment;
  Recorder& recorder;
  Options options;
  Ledger ledger;
  std::vector<OpenCall> open_calls;
  std::vector<std::pair<std::string_view, const void*>> reported;  // Kinds and sites.

  std::vector<std::pair<std::string_view, const void*>> oversteps;  // Those that a refusal would retract.
  // The kinds of which the program has shown an object that no intercepted function made.
  std::set<ObjectKind> made_unseen;

  // The severity of a mistake that has done no harm yet.
  [[nodiscard]] Severity latent() const { return options.leaks; }
  // `"client: connect"`, in quotes.
  [[nodiscard]] std::string who(TaskId task) const;
  // Changes the severity of what was reported of a call that the provider refused, or might have.
  void revise(std::string_view kind, const void* site, Severity severity) const;
  // Appends where the object was made and destroyed, if that was recorded.
  static void add_stacks(Finding& finding, const Object& object);
};

std::string seconds(Time time);  // "2.000 s"
// "qp#1, qp#2 and 5 more"
std::string list(std::span<Object* const> objects);
// 0 under fibers, which cannot fork.
int process_id(const Environment& environment);

using Objects = std::initializer_list<const Object*>;

// One call, as a check sees it.
struct Inspection {
  Records& records;
  const Call& call;
  OpenCall& open;
  bool stopped = false;

  // Not for a function that may be given no object.
  [[nodiscard]] Object& subject() const { return *open.subject; }
  // The provider, not a fault, failed the call with this errno.
  [[nodiscard]] bool refused_with(int error) const { return call.error == error && !call.injected; }
  [[nodiscard]] CallRecord call_record() const;

  // Each kind is reported once for each call site. Null objects are left out.
  template <typename... Values>
  void report(Severity severity, std::string_view kind, Objects objects, fmt::format_string<Values...> format,
              Values&&... values) {
    emit(severity, kind, objects, format, fmt::make_format_args(values...));
  }
  template <typename... Values>
  void error(std::string_view kind, Objects objects, fmt::format_string<Values...> format,
             Values&&... values) {
    emit(Severity::error, kind, objects, format, fmt::make_format_args(values...));
  }
  template <typename... Values>
  void warn(std::string_view kind, Objects objects, fmt::format_string<Values...> format,
            Values&&... values) {
    emit(Severity::warning, kind, objects, format, fmt::make_format_args(values...));
  }
  // Of a call that the provider refuses.
  template <typename... Values>
  void refusal(std::string_view kind, Objects objects, fmt::format_string<Values...> format,
               Values&&... values) {
    emit(records.options.refusals, kind, objects, format, fmt::make_format_args(values...));
  }
  // An error, before a post that goes beyond what the QP was promised. Some devices take it. But once a post
  // from the same place fails, the program may only have been finding the limit, and this counts as a
  // refusal.
  template <typename... Values>
  void overstep(std::string_view kind, Objects objects, fmt::format_string<Values...> format,
                Values&&... values) {
    if (emit(Severity::error, kind, objects, format, fmt::make_format_args(values...)))
      records.oversteps.emplace_back(kind, call.site);
  }
  [[gnu::cold]] void retract_oversteps();
  // An error, before a call that would crash or corrupt the provider and so is not made.
  template <typename... Values>
  void stop(std::string_view kind, Objects objects, fmt::format_string<Values...> format,
            Values&&... values) {
    stopped = true;
    emit(Severity::error, kind, objects, format, fmt::make_format_args(values...));
  }
  // `rdma_create_qp used pd#1, which "connect" destroyed at 2.000 s`
  [[gnu::cold]] void stop_use_of_destroyed(const Object& object, const Object* through = nullptr);

  // False if it had been reported before.
  [[gnu::cold]] bool emit(Severity severity, std::string_view kind, Objects objects, fmt::string_view format,
                          fmt::format_args values);
};

struct NameFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  static fmt::appender format(const Object& object, fmt::format_context& context);
  static fmt::appender format(Op op, fmt::format_context& context);
};

}  // namespace verbstorm::checks

template <>
struct fmt::formatter<verbstorm::checks::Object> : verbstorm::checks::NameFormatter {};
template <>
struct fmt::formatter<verbstorm::Op> : verbstorm::checks::NameFormatter {};
