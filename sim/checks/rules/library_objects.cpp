// The context and the default PD on an id are librdmacm's, and it will free them again.

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {

void library_objects(Table& table) {
  table.before({Op::ibv_close_device, Op::ibv_dealloc_pd}, [](Visit& visit) {
    const Object& object = visit.subject();
    if (object.owner != Owner::library) return;
    visit.stop("library-object-destroyed", {&object}, "{} was given {}, which belongs to librdmacm",
               visit.call.op, object);
  });
}

}  // namespace verbstorm::checks::rules
