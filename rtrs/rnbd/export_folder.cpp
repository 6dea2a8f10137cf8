#include "rtrs/rnbd/export_folder.hpp"

#include <linux/magic.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>

namespace rtrs::rnbd {
namespace {

using tl::unexpected;

struct RegularFile {
  File descriptor;
  struct stat status{};
};

tl::expected<File, int> open_beneath(const File& folder, const std::string& name, int flags) {
  const open_how how{.flags = static_cast<std::uint64_t>(flags | O_CLOEXEC),
                     .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  // A rename anywhere on the machine can make the kernel unsure of a link's "..", and ask for another try.
  constexpr int max_tries = 16;
  for (int tries = 1;; ++tries) {
    const int number = files().openat2(folder.get(), name.c_str(), how);
    if (number >= 0) return File(number);
    if (errno == EXDEV) return unexpected(EACCES);
    if ((errno != EAGAIN && errno != EINTR) || tries == max_tries) return unexpected(errno);
  }
}

tl::expected<RegularFile, int> open_regular(const File& folder, const std::string& name, int flags) {
  auto descriptor = open_beneath(folder, name, flags);
  if (!descriptor) return unexpected(descriptor.error());
  RegularFile file{std::move(*descriptor)};
  if (files().fstat(file.descriptor.get(), &file.status) < 0) return unexpected(errno);
  if (!S_ISREG(file.status.st_mode)) return unexpected(S_ISDIR(file.status.st_mode) ? EISDIR : ENODEV);
  return file;
}

tl::expected<RegularFile, int> open_for_io(const File& folder, const std::string& name, Access access) {
  // Merely opening a device or a FIFO has effects, so look first. The name may still change in between.
  if (const auto seen = open_regular(folder, name, O_PATH); !seen) return unexpected(seen.error());
  const int mode = access == Access::read_only ? O_RDONLY : O_RDWR;
  auto file = open_regular(folder, name, mode | O_NONBLOCK | O_NOCTTY);
  if (file && files().fcntl(file->descriptor.get(), F_SETFL, 0) < 0) return unexpected(errno);
  return file;
}

bool in_memory(const File& file) {
  struct statfs system{};
  return files().fstatfs(file.get(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

bool climbs(const std::filesystem::path& name) {
  return std::any_of(name.begin(), name.end(), [](const auto& part) { return part == ".."; });
}

}  // namespace

tl::expected<std::unique_ptr<ExportFolder>, int> ExportFolder::make(const std::string& path,
                                                                    Options options) {
  File folder(files().open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return unexpected(errno);
  // Fails now, and not at each open, if the folder may not be entered or the kernel lacks openat2.
  if (const auto probe = open_beneath(folder, ".", O_PATH); !probe) return unexpected(probe.error());
  return std::make_unique<ExportFolder>(std::move(folder), std::move(options));
}

ExportFolder::ExportFolder(File folder, Options options)
    : folder_(std::move(folder)), options_(std::move(options)) {}

tl::expected<std::shared_ptr<ExportedFile>, int> ExportFolder::open(std::string_view name, Access access) {
  while (name.starts_with('/')) name.remove_prefix(1);
  if (name.empty() || climbs(name)) return unexpected(EINVAL);
  if (options_.read_only && access != Access::read_only) return unexpected(EROFS);
  const std::string relative(name);
  auto opened = open_for_io(folder_, relative, access);
  if (!opened) return unexpected(opened.error());

  const InodeKey key{opened->status.st_dev, opened->status.st_ino};
  ExportedFile::Parts parts{
      .access = access,
      .size = static_cast<std::uint64_t>(opened->status.st_size),
      .in_memory = in_memory(opened->descriptor),
      .on_data_lost = [this, key, relative](int error) { remember_loss(key, relative, error); },
      .on_disk_error =
          [this, relative](const char* call, int error) {
            if (options_.on_disk_error) options_.on_disk_error(relative, call, error);
          }};
  parts.descriptor = std::move(opened->descriptor);
  auto inode = claim(key, access);
  if (!inode) return unexpected(inode.error());
  parts.inode = std::move(*inode);
  return std::shared_ptr<ExportedFile>(new ExportedFile(std::move(parts)), [this](ExportedFile* file) {
    delete file;
    open_files_.fetch_sub(1);
  });
}

tl::expected<std::shared_ptr<Inode>, int> ExportFolder::claim(InodeKey key, Access access) {
  const std::lock_guard lock(mutex_);
  if (open_files_.load() >= options_.max_open_files) return unexpected(EMFILE);
  std::erase_if(inodes_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Inode> inode = inodes_[key].lock();
  if (!inode) inodes_[key] = inode = std::make_shared<Inode>();
  if (access != Access::read_only) {
    // Migration lets a second writer in, to take over from the first.
    if (inode->writers.load() >= (access == Access::migration ? 2 : 1)) return unexpected(EPERM);
    inode->writers.fetch_add(1);
  }
  open_files_.fetch_add(1);
  return inode;
}

void ExportFolder::remember_loss(InodeKey key, const std::string& name, int error) {
  {
    const std::lock_guard lock(mutex_);
    damaged_.push_back(inodes_.at(key).lock());
  }
  if (options_.on_data_lost) options_.on_data_lost(name, error);
}

}  // namespace rtrs::rnbd
