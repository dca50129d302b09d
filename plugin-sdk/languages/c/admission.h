// An admission policy defines heddle_review_job, heddle_review_ask or both, and frees none of their arguments. What it
// leaves out is accepted.
#pragma once

#include "heddle.h"

// A decision of zeros accepts. To amend, HEDDLE_PUSH onto its `val.accept`.
reviews_decision_t heddle_review_job(uint64_t now, const reviews_job_t *job, const reviews_usage_t *usage);
reviews_decision_t heddle_review_ask(uint64_t now, const reviews_ask_t *ask, const reviews_usage_t *usage);

// The reason is shown to the user.
reviews_decision_t heddle_refusal(bindings_string_t reason);
// A copy that an amendment can own.
reviews_size_t heddle_copy_size(const reviews_size_t *size);
