#pragma once

#include <array>
#include <string>
#include <string_view>

#include "sim/checks/checker.hpp"
#include "sim/faults/fault.hpp"

// The pipeline's lines in a trace.
namespace verbstorm::interpose {

bool is_data_path(Op op);

TraceLine describe_call(const Call& call, checks::Checker& checker);
TraceLine describe_point(faults::Point point, ObjectRef object);
TraceLine describe_event(const rdma_cm_event& event, checks::Checker& checker);
TraceLine describe_event(const ibv_async_event& event, ObjectRef object);
TraceLine describe_completion(const ibv_wc& completion, ObjectRef qp, ObjectRef cq);
std::string describe_action(const faults::Action& action);  // "held for 3s"

// A fault's point and the sort of its action, such as "ESTABLISHED become REJECTED", without allocating.
class CoverageName {
 public:
  explicit CoverageName(const faults::Fault& fault);
  [[nodiscard]] std::string_view text() const { return {letters_.data(), size_}; }

 private:
  void add(std::string_view word);

  std::array<char, 96> letters_{};
  std::size_t size_ = 0;
};

}  // namespace verbstorm::interpose
