// OpenMP starts a thread for each processor of the machine, however few of them are the container's. This tells it how
// many are, unless the job has set a number itself.
#include "launch.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Sets OMP_NUM_THREADS from a container's vcores";

static long per_vcore;

void heddle_configure(void) {
  per_vcore = heddle_integer("threads-per-vcore", 1);
  if (per_vcore < 1 || per_vcore > 64) heddle_refuse("threads-per-vcore", heddle_string("it must be from 1 to 64"));
}

bool heddle_adjust(uint64_t now, const launches_container_t *container, launches_borrow_adjustment_t adjustment,
                   bindings_string_t *error) {
  if (!heddle_has_env(container, "OMP_NUM_THREADS"))
    heddle_set_env(adjustment, "OMP_NUM_THREADS", heddle_string("%lld", container->size.vcores * per_vcore));
  return true;
}
