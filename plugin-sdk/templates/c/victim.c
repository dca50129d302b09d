#include "victim.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Takes the smallest containers first, and AMs last";

static long master_cost;

void heddle_configure(void) { master_cost = heddle_integer("master-cost", 1000000); }

double heddle_cost(uint64_t now, victims_cause_t cause, const victims_candidate_t *candidate) {
  return (double)candidate->size.memory_mb + (candidate->master ? master_cost : 0);
}
