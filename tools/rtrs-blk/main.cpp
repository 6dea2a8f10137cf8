#include "sim/core/failure.hpp"
#include "tools/rtrs-blk/commands.hpp"
#include "tools/rtrs-blk/console.hpp"
#include "tools/rtrs-blk/stop.hpp"

namespace verbstorm::blk {
namespace {

void define_all(cli::Command& root) {
  root.example(
      "rtrs-blk serve --dir /srv/disks --listen 192.0.2.1\n"
      "rtrs-blk write --path 192.0.2.1 disk.img backup.img\n"
      "rtrs-blk read --path 192.0.2.1 disk.img copy.img");
  define_serve(root.subcommand("serve", "Export the files under a folder as block devices"));
  define_read(root.subcommand("read", "Copy a remote device, or part of it, to a file"));
  define_write(root.subcommand("write", "Copy a file to a remote device, and flush it"));
  define_bench(root.subcommand("bench", "Measure random reads or writes on a remote device"));
}

}  // namespace
}  // namespace verbstorm::blk

int main(int argc, char** argv) {
  using namespace verbstorm;
  try {
    return cli::run(
        {"rtrs-blk", VERBSTORM_VERSION,
         "Block devices over RDMA. Works with Linux's rnbd-client and rnbd-server.", blk::define_all},
        argc, argv);
  } catch (const blk::Stopped& stopped) {
    blk::say(stopped.what());
    blk::end_by_stop_signal();
  } catch (const Failure& failure) {
    blk::say(failure.what());
    return static_cast<int>(failure.status());
  } catch (const std::exception& error) {
    blk::say(error.what());
    return static_cast<int>(ExitStatus::rig_broke);
  }
}
