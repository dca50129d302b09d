// A victim policy defines heddle_cost. It frees none of its arguments.
#pragma once

#include "heddle.h"

// What it costs to lose the container. The cheapest are taken first.
double heddle_cost(uint64_t now, victims_cause_t cause, const victims_candidate_t *candidate);
