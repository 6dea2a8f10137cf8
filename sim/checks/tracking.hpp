#pragma once

#include "sim/checks/table.hpp"

// The trackers, which keep the ledger in step with the calls, and what they share with each other.
namespace verbstorm::checks {

void track_verbs(Table& table);  // The lives of verbs objects.
void track_cm(Table& table);     // Ids, their events, and what librdmacm makes for them.
void track_work(Table& table);   // Requests and completions.

// The record of an object that this call made. A call nested in it may have opened that record already.
Object& record_made(Inspection& inspection, ObjectKind kind, const void* handle);
// The record of an object that the library made for itself, whether or not that was seen.
Object& record_library_object(Inspection& inspection, ObjectKind kind, const void* handle);
// Fills in a new record from the object itself.
void describe(Inspection& inspection, Object& object);
void describe_queues(Object& qp, const ibv_qp_cap& cap, bool signal_all);

}  // namespace verbstorm::checks
