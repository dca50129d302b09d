// Joins the view and the policy to the WIT's exports, and has the defaults of those that a policy may define.
#include "heddle_private.h"

void exports_scheduler_update(uint64_t now, exports_scheduler_list_change_t *changes) {
  heddle_now = now;
  for (size_t i = 0; i < changes->len; i++) {
    heddle_on_change(&changes->ptr[i]);
    heddle_apply(&changes->ptr[i]);
  }
  exports_scheduler_list_change_free(changes);
}

void exports_fitting_update_fit(uint64_t now, exports_fitting_list_fit_change_t *changes) {
  for (size_t i = 0; i < changes->len; i++) heddle_apply_fit(&changes->ptr[i]);
  exports_fitting_list_fit_change_free(changes);
}

bool exports_scheduler_schedule(uint64_t now, uint32_t slice, proposals_borrow_round_t host, uint64_t *ret) {
  static uint64_t turns;
  heddle_now = now;
  *ret = 0;
  heddle_round_t round = {.now = now, .slice = slice, .host = host, .turn = ++turns, .next_turn = ret};
  heddle_wake_at(&round, heddle_schedule(&round));
  return *ret != 0;
}

#define DEFAULT __attribute__((weak))

DEFAULT void heddle_on_change(const changes_change_t *change) {}

DEFAULT bool exports_scheduler_admit(types_submission_t *submission, uint32_t *existing,
                                     exports_scheduler_admission_t *ret, bindings_string_t *err) {
  *ret = (exports_scheduler_admission_t){
      .queue = heddle_string("root.default"),
      .priority = submission->priority.is_some ? submission->priority.val : 0,
      .lifetime_s = submission->lifetime_s,
  };
  types_submission_free(submission);
  return true;
}

// Adds a leaf and its parents, as far as they are not there.
static void add_queue(exports_scheduler_list_queue_t *queues, bindings_string_t leaf, types_queue_state_t state) {
  for (size_t length = 1; length <= leaf.len; length++) {
    bool skip = length < leaf.len && leaf.ptr[length] != '.';
    for (size_t i = 0; !skip && i < queues->len; i++)
      skip = heddle_equal(queues->ptr[i].path, (bindings_string_t){leaf.ptr, length});
    if (skip) continue;
    HEDDLE_PUSH(*queues, (types_queue_t){.path = heddle_string("%.*s", (int)length, leaf.ptr),
                                         .leaf = length == leaf.len,
                                         .state = state,
                                         .submit_acl = heddle_string("*"),
                                         .admin_acl = heddle_string(" ")});
  }
}

// root.default, and the queues in which an earlier scheduler has left applications.
DEFAULT void exports_scheduler_queues(exports_scheduler_list_queue_t *ret) {
  *ret = (exports_scheduler_list_queue_t){0};
  add_queue(ret, heddle_borrow("root.default"), TYPES_QUEUE_STATE_RUNNING);
  for (size_t i = 0; i < heddle_apps.len; i++)
    add_queue(ret, heddle_apps.ptr[i].facts.queue, TYPES_QUEUE_STATE_DRAINING);
}

DEFAULT void exports_scheduler_shares(exports_scheduler_list_share_t *ret) {
  *ret = (exports_scheduler_list_share_t){0};
}

// The host cuts it down to what is free.
DEFAULT void exports_scheduler_headroom(uint32_t app, types_resources_t *ret) {
  *ret = (types_resources_t){0};
  while (ret->len < HEDDLE_RESOURCE_TYPES) HEDDLE_PUSH(*ret, INT64_C(1) << 40);
}

DEFAULT bool exports_scheduler_explain(uint32_t app, exports_scheduler_reason_t *ret) { return false; }

DEFAULT void exports_planner_plans(exports_planner_list_plan_t *ret) { *ret = (exports_planner_list_plan_t){0}; }

DEFAULT bool exports_planner_fit(uint64_t now, exports_planner_request_t *request, exports_planner_list_slot_t *ret,
                                 bindings_string_t *err) {
  *err = heddle_string("the scheduler takes no reservations");
  exports_planner_request_free(request);
  return false;
}
