#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "sim/host/descriptor.hpp"

namespace verbstorm::host {

// Empty if it is neither on PATH nor in an sbin folder.
std::filesystem::path find_program(const std::string& name);

// A child in a session of its own that cannot outlive this object, or the thread that made it.
class Child {
 public:
  struct Streams {
    int output = -1;  // -1 is /dev/null, which is also what it reads.
    int errors = -1;
    std::vector<int> inherited;  // Keep their numbers. It gets no others.
  };
  // On the end of its parent, or of this object, it gets `stop_signal`.
  Child(const std::vector<std::string>& command, const Streams& streams, int stop_signal);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Returns its status as a shell would.
  int wait();

 private:
  pid_t pid_;
  int stop_signal_;
};

}  // namespace verbstorm::host
