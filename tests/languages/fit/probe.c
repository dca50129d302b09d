#include "scheduler.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary =
    "Reports what its view shows, proposes every ask on every node, and fails if the host disagrees";

#define EACH(it, table) \
  for (__typeof__((table).ptr) it = (table).ptr; it < (table).ptr + (table).len; it++) \
    if (it->exists)

#define REPORT_SUM(name, table, term) \
  do {                                \
    double sum = 0;                   \
    EACH(it, table) sum += (term);    \
    report(name, sum);                \
  } while (0)

static void report(const char *name, double figure) {
  bindings_string_t borrowed = heddle_borrow(name);
  host_set_metric(&borrowed, figure);
}

void heddle_configure(void) { heddle_need(heddle_string("preempt")); }

void heddle_on_change(const changes_change_t *change) {
  if (change->tag != CHANGES_CHANGE_ASK_ADDED) return;
  bindings_string_t name = heddle_borrow("asks_heard");
  uint32_t id = change->val.ask_added.id;
  host_add_metric(&name, id >= heddle_asks.len || !heddle_asks.ptr[id].exists);
}

void exports_planner_plans(exports_planner_list_plan_t *ret) {
  *ret = (exports_planner_list_plan_t){0};
  HEDDLE_PUSH(*ret, (exports_planner_plan_t){heddle_string("root.default"), heddle_string("*"), heddle_string("*"),
                                             heddle_string("*")});
}

bool exports_planner_fit(uint64_t now, exports_planner_request_t *request, exports_planner_list_slot_t *ret,
                         bindings_string_t *err) {
  *ret = (exports_planner_list_slot_t){0};
  HEDDLE_PUSH(*ret, (changes_slot_t){request->arrival, request->deadline, request->stages.ptr[0].size});
  request->stages.ptr[0].size = (types_resources_t){0};
  exports_planner_request_free(request);
  return true;
}

static int64_t best_score(const heddle_ask_t *ask) {
  const heddle_node_t *best = *heddle_nodes_for(ask);
  return best ? heddle_score(ask, best) : 0;
}

static void report_view(uint64_t now) {
  REPORT_SUM("load_mb", heddle_nodes, it->load.memory_mb);
  REPORT_SUM("holds", heddle_nodes, it->is_held ? it->hold.since : 0);
  REPORT_SUM("notices", heddle_containers, it->noticed);
  REPORT_SUM("allocated", heddle_containers, it->facts.allocated + it->facts.sequence);
  REPORT_SUM("expected_run_ms", heddle_containers, it->facts.expected_run_ms + it->facts.priority);
  REPORT_SUM("tags", heddle_containers, it->tags.len);
  REPORT_SUM("gangs", heddle_asks, it->gang.gathered > 0 ? it->gang.since + it->gang.gathered : 0);
  REPORT_SUM("best_scores", heddle_asks, best_score(it));
  REPORT_SUM("used_mb", heddle_apps, it->used[0]);
  REPORT_SUM("pending_mb", heddle_apps, it->pending[0]);
  REPORT_SUM("active", heddle_apps, it->facts.active);
  double ends = 0;
  for (size_t i = 0; i < heddle_reservations.len; i++) ends += heddle_reservations.ptr[i].slots.ptr[0].end;
  report("reservations", ends);
  static heddle_data_t data = {.name = "probe"};
  heddle_read_data(&data);
  report("data", data.text ? atoi(data.text) : 0);
  site_local_time_t local;
  site_to_local(now, &local);
  report("local_time", site_next_local(now, 18, 0) + local.hour);
}

uint64_t heddle_schedule(heddle_round_t *round) {
  bindings_list_u32_t victims = {0};
  EACH(container, heddle_containers) HEDDLE_PUSH(victims, container->facts.id);
  heddle_rank_victims(round, victims.ptr, victims.len);
  report("first_victim_mb", victims.len > 0 ? heddle_containers.ptr[victims.ptr[0]].facts.size.ptr[0] : 0);
  report_view(round->now);

  for (size_t i = 0; i < victims.len && i < 2; i++) {
    heddle_container_t *victim = &heddle_containers.ptr[victims.ptr[i]];
    uint64_t earliest;
    if (!(victim->noticed ? heddle_withdraw_notice(round, victim) : heddle_notice(round, victim, &earliest))) abort();
  }
  free(victims.ptr);
  EACH(ask, heddle_asks) {
    heddle_activate(round, &heddle_apps.ptr[ask->facts.app]);
    EACH(node, heddle_nodes) {
      bool fits = heddle_fits(round, ask, node);
      if (fits != heddle_allocate(round, ask, node) || (round->slice == 0 && heddle_fits(round, ask, node))) abort();
      if (round->slice == 0) return round->now;
      if (!fits && !heddle_hold(round, ask, node) && heddle_allows(ask, node)) heddle_release_hold(round, node);
    }
  }
  return 0;
}
