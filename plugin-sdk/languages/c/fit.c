#include "fit.h"

fits_verdict_t heddle_veto(bindings_string_t reason) { return (fits_verdict_t){.veto = {true, reason}}; }

bindings_string_t heddle_attribute(fits_list_property_t attributes, const char *name) {
  for (size_t i = 0; i < attributes.len; i++) {
    if (heddle_equal(attributes.ptr[i].name, heddle_borrow(name))) return attributes.ptr[i].value;
  }
  return heddle_borrow("");
}

void exports_fit_reads(exports_fit_list_fact_t *ret) {
  *ret = (exports_fit_list_fact_t){0};
  uint32_t facts = heddle_reads();
  for (fits_fact_t fact = 0; fact <= FITS_FACT_DEVICES; fact++) {
    if (facts >> fact & 1) HEDDLE_PUSH(*ret, fact);
  }
}

void exports_fit_judge(uint64_t now, fits_ask_t *ask, exports_fit_list_node_t *nodes, exports_fit_list_verdict_t *ret) {
  *ret = (exports_fit_list_verdict_t){.len = nodes->len};
  if (ret->len > 0 && !(ret->ptr = malloc(ret->len * sizeof *ret->ptr))) abort();
  for (size_t i = 0; i < nodes->len; i++) ret->ptr[i] = heddle_judge(now, ask, &nodes->ptr[i]);
  fits_ask_free(ask);
  exports_fit_list_node_free(nodes);
}
