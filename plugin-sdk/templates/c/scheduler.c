#include "scheduler.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Serves the oldest application first, on the first node with room";

void heddle_configure(void) {}

static int older_first(const void *left, const void *right) {
  const changes_ask_t *a = &(*(heddle_ask_t *const *)left)->facts, *b = &(*(heddle_ask_t *const *)right)->facts;
  if (a->app == b->app) return (a->priority > b->priority) - (a->priority < b->priority);
  return heddle_apps.ptr[a->app].facts.sequence < heddle_apps.ptr[b->app].facts.sequence ? -1 : 1;
}

uint64_t heddle_schedule(heddle_round_t *round) {
  heddle_ask_t **asks = calloc(heddle_asks.len, sizeof *asks);
  size_t count = 0;
  for (size_t i = 0; i < heddle_asks.len; i++) {
    if (heddle_asks.ptr[i].exists) asks[count++] = &heddle_asks.ptr[i];
  }
  qsort(asks, count, sizeof *asks, older_first);
  for (size_t i = 0; i < count && round->slice > 0; i++) {
    if (!heddle_may_take(round, asks[i])) continue;
    for (heddle_node_t **node = heddle_nodes_for(asks[i]); *node; node++) {
      while (round->slice > 0 && heddle_fits(round, asks[i], *node) && heddle_allocate(round, asks[i], *node)) {
      }
    }
  }
  free(asks);
  return round->slice == 0 ? round->now : 0;
}
