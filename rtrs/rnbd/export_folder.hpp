#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "rtrs/rnbd/exported_file.hpp"

namespace rtrs::rnbd {

// Opens the regular files under one folder, and nothing else. It must outlive them. Errors are positive
// errnos.
class ExportFolder {
 public:
  struct Options {
    bool read_only = false;
    int max_open_files = 256;
    std::function<void(const std::string& name, int error)> on_data_lost;
    std::function<void(const std::string& name, const char* call, int error)> on_disk_error;
  };
  static tl::expected<std::unique_ptr<ExportFolder>, int> make(const std::string& path, Options options);
  ExportFolder(File folder, Options options);

  // `name` is relative to the folder, with or without a leading slash.
  tl::expected<std::shared_ptr<ExportedFile>, int> open(std::string_view name, Access access);

 private:
  using InodeKey = std::pair<dev_t, ino_t>;
  tl::expected<std::shared_ptr<Inode>, int> claim(InodeKey key, Access access);
  void remember_loss(InodeKey key, const std::string& name, int error);

  File folder_;
  Options options_;
  rt::Atomic<int> open_files_{0};
  rt::Mutex mutex_;
  std::map<InodeKey, std::weak_ptr<Inode>> inodes_;
  std::vector<std::shared_ptr<Inode>> damaged_;  // Kept, so that reopening a file does not hide its loss.
};

}  // namespace rtrs::rnbd
