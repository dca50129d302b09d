#include "heddle.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Serves the application that wants least first";

void heddle_configure(void) {}

// Lower keys go first.
void exports_order_rank_app(ranks_app_standing_t *standing, ranks_key_t *ret) {
  *ret = (ranks_key_t){.first = standing->pending_memory_mb, .second = (int64_t)standing->sequence};
}

void exports_order_rank_queue(ranks_queue_standing_t *standing, ranks_key_t *ret) {
  *ret = (ranks_key_t){.ignores_usage = true};
}

void exports_order_rank_node(ranks_node_standing_t *standing, ranks_key_t *ret) {
  *ret = (ranks_key_t){.ignores_usage = true};
}
