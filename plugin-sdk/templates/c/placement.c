#include "heddle.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Sends applications with a tag to a queue";

static const char *tag, *queue;

void heddle_configure(void) {
  tag = heddle_text("tag", "nightly");
  queue = heddle_text("queue", "batch");
}

void exports_placement_place(types_submission_t *submission, exports_placement_decision_t *ret) {
  ret->tag = EXPORTS_PLACEMENT_DECISION_PASS;
  for (size_t i = 0; i < submission->tags.len; i++) {
    if (!heddle_equal(submission->tags.ptr[i], heddle_borrow(tag))) continue;
    bindings_string_t metric = heddle_borrow("moved");
    host_add_metric(&metric, 1);
    *ret = (exports_placement_decision_t){EXPORTS_PLACEMENT_DECISION_QUEUE, {.queue = heddle_string("%s", queue)}};
    break;
  }
  types_submission_free(submission);
}
