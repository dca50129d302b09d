#include "fit.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Keeps AMs off spot nodes, and prefers those for other containers";

static const char *attribute;

void heddle_configure(void) { attribute = heddle_text("attribute", "rm.yarn.io/spot"); }

uint32_t heddle_reads(void) { return HEDDLE_FACT(MASTER); }

fits_verdict_t heddle_judge(uint64_t now, const fits_ask_t *ask, const fits_node_t *node) {
  bool is_spot = heddle_equal(heddle_attribute(node->attributes, attribute), heddle_borrow("true"));
  if (is_spot && ask->master) return heddle_veto(heddle_string("an AM must not run on a spot node"));
  return (fits_verdict_t){.score = is_spot};
}
