#include "sim/targets/kernel/search/target.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "sim/core/archive.hpp"
#include "sim/report/phrases.hpp"
#include "sim/targets/kernel/module/protocol.h"
#include "sim/targets/kernel/search/bench.hpp"
#include "sim/targets/kernel/search/vocabulary.hpp"

namespace verbstorm::kernel {
namespace {

using Steps = std::vector<std::string>;

// A search adds up to three.
constexpr std::size_t most_given_faults = VS_MOST_FAULTS - 3;

// What the inputs of one target share.
struct Rig {
  TargetSettings settings;
  std::filesystem::path tree;
  Bench bench;
};

void check_aim(const Fault& fault, const Case& one) {
  const std::vector<std::string> modules = one.target.module_names();
  const auto refuse = [&](const std::string& why) {
    throw BadInput(fmt::format("{}: {}", to_string(fault), why));
  };
  if (!fault.module.empty() && std::ranges::count(modules, fault.module) == 0)
    refuse(fmt::format("the target's modules are {}", fmt::join(modules, ", ")));
  if (!fault.step.empty() && fault.step != "start" && std::ranges::count(step_names, fault.step) == 0)
    refuse(fmt::format("the steps are start, {}", fmt::join(step_names, ", ")));
  if (fault.common.path >= one.target.paths)
    refuse(fmt::format("the target's last path is {}", one.target.paths - 1));
}

Finding unfired(const Fault& fault) {
  return {.kind = "unfired-fault",
          .message = fmt::format("the fault {} never fired", to_string(fault)),
          .details = {"--trace saves the points that a run passes. A delay or a hold strikes only where a "
                      "task may sleep."}};
}

class KernelInput final : public run::Input {
 public:
  enum class Role : std::uint8_t { baseline, trial };

  // Only the faults that were added are ever cut.
  KernelInput(Rig& rig, Steps steps, Faults added, Role role = Role::trial)
      : rig_(rig), steps_(std::move(steps)), added_(std::move(added)), role_(role) {}

  [[nodiscard]] run::Outcome run(std::uint64_t /*seed*/, const run::Schedule& /*schedule*/) const override {
    const Case one = whole();
    Plan plan{one.target, rig_.tree, one.time_scale, one.steps};
    for (const Fault& fault : one.faults) plan.faults.push_back(to_string(fault));
    const auto start = std::chrono::steady_clock::now();
    Story story = rig_.bench.run(plan);
    story.fired.resize(one.faults.size());
    for (std::size_t at = 0; at < one.faults.size() && role_ == Role::baseline && story.findings.empty();
         ++at) {
      if (!story.fired[at]) story.findings.push_back(run::at_the_end(story.trace, unfired(one.faults[at])));
    }
    if (story.visits.empty() && story.findings.empty())
      throw CannotRun(
          "the target's commands made none of its modules call into RDMA or allocate, so nothing was tested");

    run::Outcome outcome{
        {.scenario = one.target.name,
         .backend = std::string(name(one.target.backend)),
         .kernel = release_of(rig_.tree),
         .defect = one.changes.defect,
         .seed = rig_.settings.seed,
         .verdict = story.findings.empty() ? Verdict::pass : Verdict::fail,
         .faults_fired = story.faults_fired,
         .seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
         .findings = std::move(story.findings),
         .trace = std::move(story.trace)}};
    outcome.fired = std::move(story.fired);
    if (role_ == Role::baseline) outcome.points = encode(story.visits);
    return outcome;
  }

  [[nodiscard]] std::size_t size() const override { return steps_.size() + whole().faults.size(); }

  // A failing run costs a guest, so there are few of these.
  [[nodiscard]] std::vector<run::InputPtr> simpler() const override {
    std::vector<run::InputPtr> all;
    for (std::size_t at = added_.size(); at-- > 0 && added_.size() > 1;)
      all.push_back(std::make_shared<KernelInput>(rig_, steps_, run::without(added_, at, 1)));
    Steps needed{"connect"};
    for (const std::string_view step : {"io", "reconnect", "disconnect"}) {
      if (std::ranges::count(whole().faults, step, &Fault::step) != 0) needed.emplace_back(step);
    }
    if (needed.size() < steps_.size()) all.push_back(std::make_shared<KernelInput>(rig_, needed, added_));
    return all;
  }

  [[nodiscard]] std::string save(const run::Heading& heading) const override {
    Case one = whole();
    one.heading = heading;
    if (!one.kernel.empty()) one.kernel = std::filesystem::absolute(one.kernel);
    for (auto* files : {&one.changes.patches, &one.changes.modules}) {
      for (std::string& file : *files) file = std::filesystem::absolute(file);
    }
    return to_yaml(std::move(one));
  }

  [[nodiscard]] std::string rerun_command(const std::filesystem::path& /*file*/,
                                          std::string_view /*kind*/) const override {
    std::string command = rig_.settings.command;
    if (steps_ != Case{}.steps) command += fmt::format(" --steps {}", fmt::join(steps_, ","));
    for (const Fault& fault : whole().faults) command += " --fault " + report::shell_word(to_string(fault));
    return command;
  }

 private:
  [[nodiscard]] Case whole() const {
    Case one = rig_.settings.base;
    one.steps = steps_;
    one.faults.insert(one.faults.end(), added_.begin(), added_.end());
    return one;
  }

  Rig& rig_;
  Steps steps_;
  Faults added_;
  Role role_;
};

class KernelTarget final : public run::Target {
 public:
  KernelTarget(TargetSettings settings, const std::filesystem::path& tree)
      : rig_(new Rig{settings, tree, {settings.base.kernel, {tree, settings.base.target.module_names()}}}),
        base_(rig_->settings.base) {}

  [[nodiscard]] run::Description describe() const override {
    return {base_.target.name, std::string(name(base_.target.backend)), "", base_.changes.defect};
  }
  [[nodiscard]] bool repeats_exactly() const override { return false; }
  [[nodiscard]] bool keeps_own_guest() const override { return true; }

  [[nodiscard]] run::InputPtr baseline() const override {
    return std::make_shared<KernelInput>(*rig_, base_.steps, Faults{}, KernelInput::Role::baseline);
  }

  void learn(const run::Outcome& baseline) override {
    std::vector<Visit> visits;
    std::istringstream bytes(baseline.points);
    cereal::BinaryInputArchive{bytes}(visits);
    tour_ = vocabulary_.emplace(visits).tour(rig_->settings.seed);
  }

  // Three runs of four take the tour's next fault, while it lasts.
  [[nodiscard]] run::InputPtr generate(std::uint64_t number, std::uint64_t bits) const override {
    if (number == 0 && !usual_findings_.empty())
      return std::make_shared<KernelInput>(*rig_, base_.steps, Faults{});
    const std::uint64_t stop = number - number / 4;
    if (number % 4 != 3 && stop < tour_.size())
      return std::make_shared<KernelInput>(*rig_, base_.steps, tour_[stop]);
    Random random(bits);
    Steps steps = base_.steps;
    if (steps == Case{}.steps && random.one_in(4)) {
      const std::array others{"connect,reconnect,reconnect,io,disconnect",
                              "connect,disconnect,connect,io,disconnect", "connect,io,reconnect,disconnect"};
      steps = parse_steps(others.at(random.below(others.size())));
    }
    return std::make_shared<KernelInput>(*rig_, std::move(steps), vocabulary_.value().draw(random));
  }

  [[nodiscard]] run::Sweep sweep() const override {
    run::Sweep sweep;
    for (const Faults& faults : vocabulary_.value().sweep()) {
      std::string name = base_.target.name;
      for (const Fault& fault : faults) name += (&fault == faults.data() ? " " : " and ") + to_string(fault);
      sweep.items.push_back({name, {std::make_shared<KernelInput>(*rig_, base_.steps, faults)}});
    }
    return sweep;
  }

  [[nodiscard]] run::InputPtr load(std::string_view text) const override {
    std::optional<Case> one = parse_case(text, "the finding");
    if (!one) throw BadInput("the finding names no kernel target");
    return std::make_shared<KernelInput>(*rig_, one->steps,
                                         run::without(one->faults, 0, base_.faults.size()));
  }

  // A harmless finding of the clean run would hide all others. So it is an error only in the first run of the
  // campaign, which is the clean run again, and is saved like any other.
  void judge(RunResult& result) override {
    if (!rig_->settings.fuzzing || result.findings.empty()) return;
    if (!vocabulary_) given_faults_fired_ = result.faults_fired;
    if (vocabulary_ && result.faults_fired == given_faults_fired_) return;
    for (Finding& finding : result.findings) {
      if (finding.kind != harmless_kind) continue;
      if (!vocabulary_) usual_findings_.insert(report::source_of(finding));
      if (usual_findings_.contains(report::source_of(finding))) finding.severity = Severity::warning;
    }
    if (first_error(result) == nullptr) result.verdict = Verdict::pass;
  }

 private:
  std::unique_ptr<Rig> rig_;
  const Case& base_;
  std::optional<Vocabulary> vocabulary_;
  std::vector<Faults> tour_;
  std::set<std::string> usual_findings_;  // By source line.
  std::uint64_t given_faults_fired_ = 0;
};

}  // namespace

std::unique_ptr<run::Target> make_target(TargetSettings settings) {
  const Case& base = settings.base;
  if (base.faults.size() > most_given_faults)
    throw BadInput(fmt::format("a run takes at most {} faults", most_given_faults));
  for (const Fault& fault : base.faults) check_aim(fault, base);
  const std::filesystem::path tree = prepare_modules(base.kernel, base.target.module_names(), base.changes);
  return std::make_unique<KernelTarget>(std::move(settings), tree);
}

}  // namespace verbstorm::kernel
