// The context and the default PD on an id are librdmacm's, and it will free them again.

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {

void library_objects(Table& table) {
  table.before({Op::ibv_close_device, Op::ibv_dealloc_pd}, [](Inspection& inspection) {
    const Object& object = inspection.subject();
    if (object.owner != Owner::library) return;
    // The kernel refuses to free a PD that is in use.
    const bool refused = inspection.call.op == Op::ibv_dealloc_pd && object.children > 0;
    inspection.report(refused ? inspection.records.options.refusals : Severity::error,
                      "library-object-destroyed", {&object}, "{} was given {}, which belongs to librdmacm",
                      inspection.call.op, object);
  });
}

}  // namespace verbstorm::checks::rules
