#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "sim/core/types.hpp"
#include "sim/host/descriptor.hpp"

namespace verbstorm::run {

// A file that lives in memory and is shared with the workers forked after it.
class MemoryFile {
 public:
  MemoryFile();
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::string contents() const;

 private:
  host::Descriptor file_;
};

// A fork of this process that cannot outlive this object or this process. Ctrl-C is its supervisor's
// business, and what it writes to stderr is kept.
class Worker {
 public:
  // The worker exits with status 0, running no destructor, when `body` returns.
  explicit Worker(const std::function<void()>& body);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Readable once it has ended.
  [[nodiscard]] int descriptor() const { return ended_.get(); }
  [[nodiscard]] bool ends_within(Duration limit) const;
  // Kills it if need be, and returns its status as a shell would.
  int reap();
  [[nodiscard]] std::string errors() const { return errors_.contents(); }

 private:
  MemoryFile errors_;
  pid_t pid_ = 0;
  host::Descriptor ended_;
};

}  // namespace verbstorm::run
