#include "admission.h"

#define DEFAULT __attribute__((weak))

DEFAULT reviews_decision_t heddle_review_job(uint64_t now, const reviews_job_t *job, const reviews_usage_t *usage) {
  return (reviews_decision_t){0};
}

DEFAULT reviews_decision_t heddle_review_ask(uint64_t now, const reviews_ask_t *ask, const reviews_usage_t *usage) {
  return (reviews_decision_t){0};
}

reviews_decision_t heddle_refusal(bindings_string_t reason) {
  return (reviews_decision_t){REVIEWS_DECISION_REFUSE, {.refuse = reason}};
}

reviews_size_t heddle_copy_size(const reviews_size_t *size) {
  reviews_size_t copy = {.memory_mb = size->memory_mb, .vcores = size->vcores};
  for (size_t i = 0; i < size->others.len; i++) {
    facts_amount_t other = size->others.ptr[i];
    HEDDLE_PUSH(copy.others, (facts_amount_t){heddle_string("%.*s", (int)other.name.len, other.name.ptr), other.value});
  }
  return copy;
}

void exports_admission_review_job(uint64_t now, reviews_job_t *job, reviews_usage_t *usage, reviews_decision_t *ret) {
  *ret = heddle_review_job(now, job, usage);
  reviews_job_free(job);
  reviews_usage_free(usage);
}

void exports_admission_review_ask(uint64_t now, reviews_ask_t *ask, reviews_usage_t *usage, reviews_decision_t *ret) {
  *ret = heddle_review_ask(now, ask, usage);
  reviews_ask_free(ask);
  reviews_usage_free(usage);
}
