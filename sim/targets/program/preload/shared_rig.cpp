#include "sim/targets/program/fixture/rig.hpp"
#include "sim/targets/program/preload/session.hpp"

namespace verbstorm {
namespace {

class SharedRig final : public Rig {
 public:
  explicit SharedRig(exec::Session& session) : session_(session) {}

  ThreadEnvironment& environment() override { return session_.environment(); }
  interpose::Pipeline& start(const Provider& fabric, const checks::Options& checks, Journal& journal,
                             interpose::Watcher& outages) override {
    return session_.enter(fabric, checks, journal, outages);
  }
  void stop() override { session_.leave(); }
  Recorder& recorder() override { return session_.recorder(); }
  [[nodiscard]] bool is_supervised() const override { return true; }

 private:
  exec::Session& session_;
};

}  // namespace

std::unique_ptr<Rig> make_rig(std::uint64_t /*seed*/) {
  exec::Session* session = exec::start_session();
  if (session == nullptr) throw RigBroke("this copy of the fixture is for verbstorm exec to preload");
  return std::make_unique<SharedRig>(*session);
}

}  // namespace verbstorm
