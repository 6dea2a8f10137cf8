#include <fmt/core.h>

#include <algorithm>

#include "sim/core/failure.hpp"
#include "sim/guest/guest.hpp"
#include "sim/net/device_removal.hpp"
#include "sim/net/devices.hpp"
#include "sim/net/links.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

constexpr std::size_t longest_name = 63;

struct DeviceSettings {
  std::string name;
  std::string backend = "rxe";
  std::string link;
  bool host = false;
};

void require_consent(const DeviceSettings& settings) {
  if (settings.host || host::inside_guest()) return;
  throw BadInput("this would change this machine's own devices: add --host, or run it under verbstorm vm");
}

void check_name(const std::string& name) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '_' || letter == '-';
  };
  if (name.empty() || name.size() > longest_name || !std::ranges::all_of(name, plain)) {
    throw BadInput(fmt::format("a device's name is 1 to {} letters, digits, - or _", longest_name));
  }
}

int add(const DeviceSettings& settings) {
  check_name(settings.name);
  if (settings.link.empty()) throw BadInput("say with --link which network interface the device is to use");
  require_consent(settings);
  if (!host::Links::exists(settings.link)) throw BadInput("there is no network interface " + settings.link);
  if (host::device_exists(settings.name)) throw BadInput("there is already a device " + settings.name);
  for (const host::Device& device : host::list_devices()) {
    if (device.link == settings.link && device.driver == settings.backend) {
      throw BadInput(fmt::format("{} already has the {} device {}", device.link, device.driver, device.name));
    }
  }
  host::create_device(settings.name, settings.backend, settings.link);
  return 0;
}

int remove(const DeviceSettings& settings) {
  require_consent(settings);
  const std::vector<host::Device> devices = host::list_devices();
  const auto device = std::ranges::find(devices, settings.name, &host::Device::name);
  if (device == devices.end()) throw BadInput("there is no device " + settings.name);
  if (device->driver.empty()) throw BadInput(settings.name + " is not a soft device");
  if (!host::DeviceRemoval(settings.name).wait_unless_held()) {
    fmt::print(stderr, "{} is still open; it goes when the programs that use it let go\n", settings.name);
  }
  return 0;
}

int list() {
  const std::vector<host::Device> devices = host::list_devices();
  for (const host::Device& device : devices) {
    fmt::print("{:<16} {:<8} {:<16} {}\n", device.name, device.driver.empty() ? "hardware" : device.driver,
               device.link.empty() ? "-" : device.link, device.active ? "active" : "down");
  }
  if (devices.empty())
    fmt::print(stderr, "no RDMA devices here; try verbstorm vm -- verbstorm device list\n");
  return 0;
}

DeviceSettings& define_change(cli::Command& command) {
  auto& settings = command.make<DeviceSettings>();
  command.positional("NAME", "The device's name", settings.name, cli::Command::Need::required);
  command.flag("--host", "Allow the change outside the guest", settings.host);
  return settings;
}

void define_device(cli::Command& command) {
  command.example("verbstorm device list\nverbstorm device add rxe1 --link eth0 --host");

  cli::Command adding = command.subcommand("add", "Make a soft device on a network interface");
  DeviceSettings& added = define_change(adding);
  adding.option("--link", "INTERFACE", "The network interface under it", added.link);
  adding.choice("--backend", {"rxe", "siw"}, "The driver (default: rxe)", added.backend);
  adding.example("verbstorm device add siw1 --backend siw --link eth0 --host");
  adding.action([&added] { return add(added); });

  cli::Command removing = command.subcommand("remove", "Remove a soft device");
  DeviceSettings& removed = define_change(removing);
  removing.example("verbstorm device remove siw1 --host");
  removing.action([&removed] { return remove(removed); });

  cli::Command listing = command.subcommand("list", "Print each device's name, driver, interface and state");
  listing.example("verbstorm vm -- verbstorm device list");
  listing.action(list);
}

const Subcommand device_command("device", "Add, remove and list soft RDMA devices", define_device);

}  // namespace
}  // namespace verbstorm::tools
