#include "launch.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Tells each container how much heap it may use";

static long percent;

void heddle_configure(void) { percent = heddle_integer("percent", 80); }

bool heddle_adjust(uint64_t now, const launches_container_t *container, launches_borrow_adjustment_t adjustment,
                   bindings_string_t *error) {
  heddle_set_env(adjustment, "HEAP_MB", heddle_string("%lld", container->size.memory_mb * percent / 100));
  return true;
}
