#pragma once

#include <cstddef>

#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {

// Records calls, and what they delivered.
//
// Most calls are recorded on the way in, so that one which blocks or crashes is in the story. One that makes
// an object is recorded on the way out, when the object has a name, and a get or a poll is recorded as what
// it fetched. So that a finding never comes before its call, the checker reports through this journal.
class Tracer final : public Journal {
 public:
  Tracer(Recorder& recorder, std::size_t data_lines)
      : recorder_(recorder), data_lines_(data_lines), data_lines_left_(data_lines) {}
  void attach(Bench& bench) { bench_ = &bench; }

  // One call's passage.
  struct Entry {
    const Call& call;
    checks::Subject subject;
    bool recorded = false;
  };
  void enter(Entry& entry);
  void leave(Entry& entry);
  // Runs a step of the checker on the entry's call.
  template <typename Check>
  void checking(Entry& entry, Check check) {
    checked_ = &entry;
    check();
    checked_ = nullptr;
  }
  void resume_data_lines() { data_lines_left_ = data_lines_; }

  void add(const TraceLine& line) override;
  void add(const Finding& finding) override;
  void fault_fired(std::size_t /*fault*/) override {}
  void reached(std::string_view category, std::string_view what) override;

 private:
  bool admit(bool data);
  void record_call(Entry& entry);
  void record_fetched(Entry& entry);
  void record_completion(const ibv_cq* cq, ObjectRef cq_name, const ibv_wc& completion);

  Recorder& recorder_;
  Bench* bench_ = nullptr;
  Entry* checked_ = nullptr;
  std::size_t data_lines_;
  std::size_t data_lines_left_;
};

// The completion that an extended CQ stands at.
ibv_wc current_completion(ibv_cq_ex* cq);
faults::Point point_of(const ibv_wc& completion);

}  // namespace verbstorm::interpose
