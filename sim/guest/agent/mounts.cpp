#include "sim/guest/agent/mounts.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "sim/host/system.hpp"

namespace verbstorm::host::agent {
namespace {

namespace fs = std::filesystem;

// Where commands may write without the host seeing it. The first two show the host's files as well.
const char* const layered_folders[] = {"/tmp", "/var/tmp"};
const char* const empty_folders[] = {"/run", "/dev/shm"};

bool try_mount(const std::string& source, const std::string& target, const char* type,
               unsigned long flags = 0, const std::string& options = "") {
  std::error_code ignored;
  fs::create_directories(target, ignored);
  return ::mount(source.c_str(), target.c_str(), type, flags, options.c_str()) == 0;
}

void must_mount(const std::string& source, const std::string& target, const char* type,
                unsigned long flags = 0, const std::string& options = "") {
  if (!try_mount(source, target, type, flags, options)) fail_to("mount " + source + " on " + target);
}

void mount_export(const std::string& tag, const std::string& target, unsigned long flags, const char* cache) {
  must_mount(tag, target, "9p", flags,
             std::string("trans=virtio,version=9p2000.L,msize=512000,cache=") + cache);
}

// The whole export, with nothing mounted over any of it.
std::string untouched(const std::string& path) {
  return "/exports/host" + path;
}

std::string writable_export(std::size_t slot) {
  return "/exports/out" + std::to_string(slot);
}

std::string in_root(const std::string& path) {
  return host_root + path;
}

void mount_layered(const std::string& folder) {
  if (!fs::is_directory(fs::symlink_status(untouched(folder)))) return;
  const std::string upper = "/scratch" + folder + "/upper";
  const std::string work = "/scratch" + folder + "/work";
  fs::create_directories(upper);
  fs::create_directories(work);
  fs::permissions(upper, fs::perms::all | fs::perms::sticky_bit);
  const std::string layers = "lowerdir=" + untouched(folder) + ",upperdir=" + upper + ",workdir=" + work;
  if (!try_mount("overlay", in_root(folder), "overlay", 0, layers + ",xino=off")) {
    must_mount(upper, in_root(folder), nullptr, MS_BIND);
  }
}

// If `path` lies under `scratch`, puts back the host's entry of `scratch` that leads to it.
void show_host_entry(const std::string& scratch, const std::string& path) {
  if (!path.starts_with(scratch + "/")) return;
  const std::string entry = path.substr(0, path.find('/', scratch.size() + 1));
  if (fs::is_directory(untouched(entry))) must_mount(untouched(entry), in_root(entry), nullptr, MS_BIND);
}

void provide_modules(const Attachment& attachment) {
  const std::string root = in_root(modprobe_root);
  must_mount(untouched(attachment.modules_root + "/lib/modules"), root + "/modules", nullptr, MS_BIND);
  fs::create_directories(root + "/lib");
  fs::create_symlink("../modules", in_root(std::string(guest_marker)));
}

}  // namespace

void mount_kernel_folders() {
  must_mount("devtmpfs", "/dev", "devtmpfs");
  must_mount("proc", "/proc", "proc");
  must_mount("sysfs", "/sys", "sysfs");
  try_mount("devpts", "/dev/pts", "devpts");
  std::error_code exists;
  fs::create_symlink("/proc/self/fd", "/dev/fd", exists);
  fs::create_symlink("fd/0", "/dev/stdin", exists);
  fs::create_symlink("fd/1", "/dev/stdout", exists);
  fs::create_symlink("fd/2", "/dev/stderr", exists);
}

void mount_host(const Attachment& attachment) {
  mount_export("host", untouched(""), MS_RDONLY, "loose");
  for (std::size_t slot = 0; slot < attachment.writable.size(); ++slot) {
    mount_export("out" + std::to_string(slot), writable_export(slot), 0, "mmap");
  }
  must_mount(untouched(""), host_root, nullptr, MS_BIND);
  for (const char* folder : {"/dev", "/proc", "/sys"}) {
    must_mount(folder, in_root(folder), nullptr, MS_BIND | MS_REC);
  }
  must_mount("tmpfs", in_root("/run"), "tmpfs");
  provide_modules(attachment);
}

void enter_command_root(const Attachment& attachment, const Request& request) {
  checked(::unshare(CLONE_NEWNS), "make a mount namespace");
  must_mount("tmpfs", "/scratch", "tmpfs", 0, "size=75%");
  for (const char* folder : layered_folders) mount_layered(folder);
  for (const char* folder : empty_folders) must_mount("tmpfs", in_root(folder), "tmpfs");
  provide_modules(attachment);
  for (const std::string& path : request.host_paths) {
    for (const char* folder : layered_folders) show_host_entry(folder, path);
    for (const char* folder : empty_folders) show_host_entry(folder, path);
  }
  for (std::size_t slot = 0; slot < attachment.writable.size(); ++slot) {
    must_mount(writable_export(slot), in_root(attachment.writable[slot]), nullptr, MS_BIND);
  }
  // A bare chroot would forbid the command namespaces of its own.
  checked(::chdir(host_root), "enter the host's root");
  must_mount(".", "/", nullptr, MS_MOVE);
  checked(::chroot("."), "change the root");
  checked(::chdir(request.folder.c_str()), "enter " + request.folder);
}

void flush_writable(const Attachment& attachment) {
  for (std::size_t slot = 0; slot < attachment.writable.size(); ++slot) {
    const Descriptor folder(::open(writable_export(slot).c_str(), O_RDONLY | O_CLOEXEC));
    checked(::syncfs(folder.get()), "write to " + attachment.writable[slot]);
  }
}

}  // namespace verbstorm::host::agent
