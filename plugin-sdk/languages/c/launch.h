// A launch policy defines heddle_adjust. It frees none of its arguments.
#pragma once

#include "heddle.h"

// To fail the launch, it returns false and sets `error`, which goes into the container's diagnostics. bindings.h has
// the adjustment's other methods.
bool heddle_adjust(uint64_t now, const launches_container_t *container, launches_borrow_adjustment_t adjustment,
                   bindings_string_t *error);

// Whether the plan sets this variable.
bool heddle_has_env(const launches_container_t *container, const char *name);
// Frees the value.
void heddle_set_env(launches_borrow_adjustment_t adjustment, const char *name, bindings_string_t value);
