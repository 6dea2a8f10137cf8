#include "fuzz/search/discoveries.hpp"

#include <fmt/core.h>

#include "fuzz/search/cause.hpp"
#include "sim/core/files.hpp"
#include "sim/report/phrases.hpp"

namespace verbstorm::fuzz {
namespace {

// Earlier campaigns may have used the same folder.
std::string unused_name(const std::filesystem::path& folder, const std::string& stem) {
  std::string name = stem;
  for (int copy = 2; exists(folder / name); ++copy) name = fmt::format("{}-{}", stem, copy);
  return name;
}

Discovery summarise(const Evidence& evidence, std::size_t size_before, std::uint64_t number) {
  const Finding& error = *first_error(evidence.result);
  const auto choices = evidence.what.schedule.choices.value_or(std::vector<sched::Choice>{});
  return {.kind = error.kind,
          .message = error.message,
          .location = report::source_of(error),
          .cause = cause_of(error),
          .first_run = number + 1,
          .reproduced = evidence.result.reproduced.value_or(false),
          .size_before = size_before,
          .size = evidence.what.input->size(),
          .choices = choices.size() - static_cast<std::size_t>(std::ranges::count(
                                          choices, sched::Choice::Kind::check, &sched::Choice::kind))};
}

void count_again(Discovery& known, std::uint64_t number) {
  ++known.count;
  known.first_run = std::min(known.first_run, number + 1);
}

}  // namespace

void Discoveries::take(Failing seen, std::uint64_t number) {
  const bool sweeping = plan_.method == Method::sweep;
  const bool exact = pool_.target().repeats_exactly();
  std::string& cause = causes_[identity_of(seen.result)];
  const std::string name = seen.result.scenario;
  const std::size_t size_before = seen.what.input->size();

  // On real devices, a cause that has come only by luck gets another chance to repeat.
  Discovery* earlier = known(cause);
  const bool settled = earlier != nullptr && (exact || earlier->reproduced);
  if (settled && !sweeping) return count_again(*earlier, number);
  listener_.progress(fmt::format("run {} failed with {}; repeating{} it", number + 1,
                                 first_error(seen.result)->kind, sweeping ? "" : " and shrinking"));
  Evidence evidence = settled && !exact
                          ? Evidence{seen.what, seen.result, recording_of(pool_.target(), seen.result)}
                          : investigate(pool_, std::move(seen), plan_.shrink_runs);

  Discovery found = summarise(evidence, size_before, number);
  cause = found.cause;
  earlier = known(cause);
  const bool news = earlier == nullptr || (found.reproduced && !earlier->reproduced);
  evidence.result.scenario =
      sweeping ? name : unused_name(plan_.folder, fmt::format("{}-{}", found.kind, number + 1));
  if (news || sweeping) save(evidence, number);
  if (news) {
    found.replay = evidence.result.replay;
    shown_as_[cause] = evidence.result.scenario;
    add_findings(results_, {&found, 1});
    save_results(results_, plan_.folder);
  } else {
    count_again(*earlier, number);
    evidence.result.same_cause_as = shown_as_[cause];
  }
  if (news || sweeping) listener_.take(std::move(evidence.result), !news);
}

bool Discoveries::any_repeated() const {
  return std::ranges::any_of(results_.findings, &Discovery::reproduced);
}

Discovery* Discoveries::known(const std::string& cause) {
  const auto found = std::ranges::find(results_.findings, cause, &Discovery::cause);
  return found != results_.findings.end() ? &*found : nullptr;
}

void Discoveries::save(Evidence& evidence, std::uint64_t number) {
  RunResult& result = evidence.result;
  run::Heading heading{
      result.scenario,
      fmt::format("Run {} of the campaign with seed {}{}: {}", number + 1, plan_.seed,
                  result.reproduced == false ? ", not repeated" : "", evidence.recording.message),
      evidence.what.seed, evidence.recording};
  heading.recording->build = plan_.build;
  const std::filesystem::path file = listener_.folder_for(result.scenario) / "replay.yaml";
  write_file(file, evidence.what.input->save(heading));
  result.replay = file;
  result.rerun = evidence.what.input->rerun_command(file, evidence.recording.kind);
}

}  // namespace verbstorm::fuzz
