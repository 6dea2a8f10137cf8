#pragma once

#include <string>
#include <string_view>

#include "sim/core/recorder.hpp"

namespace verbstorm {

// Writes each record to a descriptor at once, for another process of the same build to read back.
class FileJournal : public Journal {
 public:
  explicit FileJournal(int descriptor) : descriptor_(descriptor) {}

  void add(const TraceLine& line) override;
  void add(const Finding& finding) override;
  void fault_fired(std::size_t fault) override;
  // Anything else that the reader should know.
  void add_fact(std::string_view key, std::string_view value);

 private:
  void write(const std::string& record) const;

  int descriptor_;
};

struct JournalContents {
  std::vector<TraceLine> trace;
  std::vector<Finding> findings;
  std::vector<std::size_t> faults_fired;
  std::vector<std::pair<std::string, std::string>> facts;
};

// A record that its writer did not live to finish is left out.
JournalContents read_journal(std::string_view bytes);

}  // namespace verbstorm
