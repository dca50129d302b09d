#include "victim.h"

void exports_victim_costs(uint64_t now, victims_cause_t cause, exports_victim_list_candidate_t *candidates,
                          bindings_list_f64_t *ret) {
  *ret = (bindings_list_f64_t){.len = candidates->len};
  if (ret->len > 0 && !(ret->ptr = malloc(ret->len * sizeof *ret->ptr))) abort();
  for (size_t i = 0; i < candidates->len; i++) ret->ptr[i] = heddle_cost(now, cause, &candidates->ptr[i]);
  exports_victim_list_candidate_free(candidates);
}
