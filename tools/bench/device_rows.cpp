// Both ends of every connection are on the guest's rxe0.
#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <sstream>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "sim/host/wait.hpp"
#include "sim/targets/rtrs/kernel_rnbd/mapping.hpp"
#include "sim/targets/rtrs/kernel_rnbd/server.hpp"
#include "tools/bench/json.hpp"
#include "tools/bench/rows.hpp"
#include "tools/rtrs-blk/rig/programs.hpp"

namespace verbstorm::bench {
namespace {

constexpr std::uint64_t disk_size = 32 << 20;
// The match for a RAM disk. The guest's /tmp is an overlay, which the server has to take for a disk.
constexpr const char* in_memory = "/dev/shm";
constexpr std::uint16_t our_port = 1234;
constexpr std::uint16_t second_port = 1235;

struct FioLoad {
  const char* name;
  const char* direction;
  const char* size;
  int depth;
};
constexpr FioLoad fio_loads[] = {{"write-4k", "write", "4k", 16},
                                 {"read-4k", "read", "4k", 16},
                                 {"write-64k", "write", "64k", 16},
                                 {"read-64k", "read", "64k", 16},
                                 {"depth-1", "write", "4k", 1}};

std::string rxe_address() {
  const char* address = std::getenv("VERBSTORM_RXE_ADDR");
  if (address == nullptr) throw RigBroke("this row runs only in the guest");
  return address;
}

std::string serve_arguments(const blk::TemporaryFolder& folder, std::uint16_t port, bool always_invalidate) {
  return fmt::format("--dir {} --listen 0.0.0.0 --port {} --always-invalidate {}", folder.path(), port,
                     always_invalidate ? "on" : "off");
}

std::unique_ptr<kernel_rnbd::Mapping> map(const std::string& device, std::uint16_t port) {
  auto mapping = kernel_rnbd::Mapping::map(
      {.session = device, .paths = {"ip:" + rxe_address()}, .port = port, .device = device});
  if (!mapping) throw RigBroke(fmt::format("cannot map {}: {}", device, errno_name(mapping.error())));
  // So that no request has to allocate a page or finds a hole.
  blk::must_run(fmt::format("dd if=/dev/zero of={} bs=1M count={} oflag=direct", (*mapping)->device(),
                            disk_size >> 20));
  return std::move(*mapping);
}

// Messages a second. `runner` goes in front of both ends. With -R, its client would race its server's listen.
double ib_write_bw(const std::string& runner = "") {
  const std::string command =
      fmt::format("cd /tmp && exec {} ib_write_bw -d rxe0 -x 1 -F -s 4096 -t 16 -n 10000 ", runner);
  blk::Process server(command);
  const auto listening = [] { return blk::run("ss -Hltn 'sport = 18515' | grep -q .").status == 0; };
  host::wait_until(std::chrono::minutes(1), [&] { return listening() || !server.running(); });
  const std::string report = blk::must_run(command + "127.0.0.1");
  if (server.wait() != 0) throw RigBroke("ib_write_bw's server failed: " + server.output());
  // Under the headings: bytes, iterations, peak and average bandwidth, and millions of messages a second.
  std::istringstream results(report.substr(report.find('\n', report.find("MsgRate[Mpps]"))));
  double value = 0;
  for (int column = 0; column < 5; ++column) results >> value;
  if (!results) throw RigBroke("cannot read ib_write_bw's report: " + report);
  return value * 1e6;
}

double seconds_to_run(const std::string& command) {
  const auto start = std::chrono::steady_clock::now();
  blk::must_run(command);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void measure_serving(const Plan& plan, bool always_invalidate) {
  const blk::TemporaryFolder folder(in_memory);
  folder.make_file("disk", disk_size);
  const blk::Serve ours(serve_arguments(folder, our_port, always_invalidate));
  const kernel_rnbd::RamDisk ram_disk(disk_size);
  const kernel_rnbd::Server theirs({.port = second_port, .always_invalidate = always_invalidate});
  const std::array mappings{map("disk", our_port), map(kernel_rnbd::RamDisk::name, second_port)};

  std::string fio =
      "fio --thread --direct=1 --ioengine=libaio --norandommap --time_based --runtime=1200ms "
      "--ramp_time=200ms --output-format=json --output=" +
      folder / "json";
  for (const FioLoad& load : fio_loads) {
    for (const auto& mapping : mappings) {
      fio += fmt::format(" --name={} --stonewall --filename={} --rw=rand{} --bs={} --iodepth={}", load.name,
                         mapping->device(), load.direction, load.size, load.depth);
    }
  }
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    blk::must_run(fio);
    const auto numbers = numbers_in(folder / "json");
    for (int job = 0; const FioLoad& load : fio_loads) {
      const auto next_rate = [&] {
        const std::string results = fmt::format("/jobs/{}/{}", job++, load.direction);
        return load.depth == 1 ? 1e9 / numbers.at(results + "/lat_ns/mean") : numbers.at(results + "/iops");
      };
      const double figure = next_rate();
      plan.record(load.name, figure, next_rate());
    }
  }
}

void measure_pair(const Plan& plan) {
  const blk::TemporaryFolder folder(in_memory);
  blk::must_run(fmt::format("head -c {} /dev/zero > {}", disk_size, folder / "disk"));
  const blk::Serve off(serve_arguments(folder, our_port, false));
  const blk::Serve on(serve_arguments(folder, second_port, true));
  const auto rate = [&](std::uint16_t port) {
    blk::must_run(fmt::format(
        "rtrs-blk bench --path {} --port {} --mix write --size 4k --depth 16 --time 2s --json {} disk",
        rxe_address(), port, folder / "json"));
    const auto numbers = numbers_in(folder / "json");
    return numbers.at("/requests") / numbers.at("/seconds");
  };
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    const double without = rate(our_port);
    const double baseline = ib_write_bw();
    plan.record("write-4k-off", without, baseline);
    plan.record("write-4k-on", rate(second_port), baseline);
  }
}

void measure_exec(const Plan& plan) {
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    const double checked = ib_write_bw("verbstorm exec --");
    plan.record("ib_write_bw", checked, ib_write_bw());
  }
}

void measure_boot(const Plan& plan) {
  blk::must_run("verbstorm vm -- true");  // The first boot on a machine is the one that is saved.
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    const double usual = seconds_to_run("verbstorm vm -- true");
    plan.record("vm-true", usual, seconds_to_run("VERBSTORM_COLD_BOOT=1 verbstorm vm -- true"));
  }
}

// Each repeat takes another share of the sweep. The runs that fail, and the new guests after them, count too.
void measure_kernel(const Plan& plan) {
  constexpr int shares = 32;
  for (const char* target : {"rnbd", "nvme", "smb-direct"}) {
    const blk::TemporaryFolder folder;
    const std::string command =
        fmt::format("verbstorm kernel {} --out {} --json {}", target, folder.path(), folder / "json");
    blk::must_run(command);  // Builds the modules, and saves a boot.
    for (int repeat = 0; repeat < plan.repeats; ++repeat) {
      const double alone = seconds_to_run(command);
      const blk::Ended sweep =
          blk::run(fmt::format("{} --sweep --shard {}/{}", command, repeat % shares, shares));
      if (sweep.status > static_cast<int>(ExitStatus::finding)) throw RigBroke(sweep.output);
      std::vector<double> times;
      for (const auto& [pointer, number] : numbers_in(folder / "json")) {
        if (pointer.starts_with("/results/") && pointer.ends_with("/seconds")) times.push_back(number);
      }
      plan.record(target, median(times), alone);
    }
  }
}

}  // namespace verbstorm::bench
