#include "rtrs/rnbd/files.hpp"

namespace rtrs::rnbd {
namespace {

// Never destroyed, so that a server with static storage can still close at exit.
constinit union MachineFiles {
  Files files;
  constexpr MachineFiles() : files() {}
  ~MachineFiles() {}
} machine;

constinit Files* files_in_use = &machine.files;

}  // namespace

Files& files() {
  return *files_in_use;
}

void set_files(Files* replacement) {
  files_in_use = replacement != nullptr ? replacement : &machine.files;
}

int close_file(int file) {
  return files().close(file);
}

}  // namespace rtrs::rnbd
