#pragma once

#include "sim/checks/inspection.hpp"

// A constructor that is not intercepted, such as a vendor's, may get the address of a destroyed object. That
// must not be taken for a use after destroy.
//
// Every verbs object begins with its context, and most allocators overwrite the start of what is freed. So if
// a context is there again, the address has a new object. Where freeing left no such mark, it is enough that
// the program is known to make objects of that kind unseen.
namespace verbstorm::checks {

// As soon as the provider has destroyed it.
void note_wiping(const Records& records, Object& object);

// Whether the address of this destroyed object holds a new one.
bool is_reborn(const Records& records, const Object& object);

}  // namespace verbstorm::checks
