// Ranks nodes by what they really use, not by what was granted. Name it as the scheduler's node-ordering-policy.
#include "heddle.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Avoids nodes whose processors or memory are busy";

static long hot_percent;

void heddle_configure(void) {
  hot_percent = heddle_integer("hot-percent", 80);
  if (hot_percent < 1 || hot_percent > 100) heddle_refuse("hot-percent", heddle_string("it must be from 1 to 100"));
}

static double percent(double part, int64_t whole) { return whole > 0 ? 100 * part / (double)whole : 100; }

// Cool nodes go first, the emptiest leading, since load lags behind a grant. Hot ones follow, the least hot leading.
void exports_order_rank_node(ranks_node_standing_t *node, ranks_key_t *ret) {
  double processors = percent(node->load_cores, node->vcores);
  double memory = percent((double)node->load_memory_mb, node->memory_mb);
  double load = processors > memory ? processors : memory;
  *ret = (ranks_key_t){.first = load >= hot_percent ? (int64_t)load : 0, .second = -node->free_memory_mb};
}

void exports_order_rank_app(ranks_app_standing_t *app, ranks_key_t *ret) {
  *ret = (ranks_key_t){.ignores_usage = true};
}

void exports_order_rank_queue(ranks_queue_standing_t *queue, ranks_key_t *ret) {
  *ret = (ranks_key_t){.ignores_usage = true};
}
