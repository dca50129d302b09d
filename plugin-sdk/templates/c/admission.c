#include "admission.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Gives each job a lifetime, and limits the count of an ask";

static long lifetime_s, max_count;

void heddle_configure(void) {
  lifetime_s = heddle_integer("lifetime-s", 86400);
  max_count = heddle_integer("max-count", 1000);
  if (lifetime_s < 1) heddle_refuse("lifetime-s", heddle_string("it must be at least 1"));
}

reviews_decision_t heddle_review_job(uint64_t now, const reviews_job_t *job, const reviews_usage_t *usage) {
  reviews_decision_t decision = {.tag = REVIEWS_DECISION_ACCEPT};
  reviews_amendment_t lifetime = {REVIEWS_AMENDMENT_LIFETIME_S, {.lifetime_s = (uint64_t)lifetime_s}};
  if (!job->lifetime_s.is_some) HEDDLE_PUSH(decision.val.accept, lifetime);
  return decision;
}

reviews_decision_t heddle_review_ask(uint64_t now, const reviews_ask_t *ask, const reviews_usage_t *usage) {
  if (ask->count <= (int64_t)max_count) return (reviews_decision_t){.tag = REVIEWS_DECISION_ACCEPT};
  return heddle_refusal(heddle_string("an ask may be for at most %ld containers", max_count));
}
