// A fit policy defines heddle_reads and heddle_judge. It frees none of their arguments.
#pragma once

#include "heddle.h"

// A set of the facts that heddle_judge looks at: HEDDLE_FACT(SIZE) | HEDDLE_FACT(QUEUE). The others are shown as zeros.
uint32_t heddle_reads(void);
#define HEDDLE_FACT(name) (1u << FITS_FACT_##name)

// The verdict holds until the node or data that was read changes, or until its valid_until. All zeros allow it.
fits_verdict_t heddle_judge(uint64_t now, const fits_ask_t *ask, const fits_node_t *node);

// Keeps the ask off the node. `heddle why` shows the reason.
fits_verdict_t heddle_veto(bindings_string_t reason);
// The value of a node's or a device's attribute, or an empty string. It is borrowed from the list.
bindings_string_t heddle_attribute(fits_list_property_t attributes, const char *name);
