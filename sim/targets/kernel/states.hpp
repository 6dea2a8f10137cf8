#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace verbstorm::kernel {

// Watches files that each hold a state, such as a path's in sysfs, on a thread of its own. A state that lasts
// less than 50 ms may go unseen.
class StateWatch {
 public:
  // `patterns` are the shell's. `tell` gets "FOLDER is STATE" at each change.
  StateWatch(std::vector<std::string> patterns, std::function<void(const std::string&)> tell);

 private:
  void look();

  std::vector<std::string> patterns_;
  std::function<void(const std::string&)> tell_;
  std::map<std::string, std::string> states_;
  std::jthread thread_;
};

}  // namespace verbstorm::kernel
