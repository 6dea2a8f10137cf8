#include "sim/checks/table.hpp"

#include "sim/checks/tracking.hpp"

namespace verbstorm::checks {
namespace {

Table build_table() {
  Table table;
  for (const Op op : destroying_ops) table.rows.at(static_cast<std::size_t>(op)).destroys = true;
  track_cm(table);  // First, since track_verbs() closes the record of a destroyed id.
  track_verbs(table);
  track_work(table);
#define VERBSTORM_ADD(name) rules::name(table);
  VERBSTORM_RULES(VERBSTORM_ADD)
#undef VERBSTORM_ADD
  return table;
}

}  // namespace

void Table::before(Ops ops, Hook rule) {
  for (const Op op : ops) rows.at(static_cast<std::size_t>(op)).before.rules.push_back(rule);
}

void Table::after(Ops ops, Hook rule) {
  for (const Op op : ops) rows.at(static_cast<std::size_t>(op)).after.rules.push_back(rule);
}

void Table::track_before(Ops ops, Hook tracker) {
  for (const Op op : ops) rows.at(static_cast<std::size_t>(op)).before.trackers.push_back(tracker);
}

void Table::track_after(Ops ops, Hook tracker) {
  for (const Op op : ops) rows.at(static_cast<std::size_t>(op)).after.trackers.push_back(tracker);
}

const Table& table() {
  static const Table& built = *new Table(build_table());  // Never destroyed: programs make calls during exit.
  return built;
}

}  // namespace verbstorm::checks
