// Lets gangs come together without waiting for each other.
//
// A gang that fits at once needs no care. Of the others, one in each partition gathers room as it frees up, and only if
// it would fit beside the AMs that run there. It gives up what it has when that is no longer so, or when it takes too
// long.
#include "heddle_private.h"

enum {
  // How long a gang may gather. It then stands back for a tenth of that.
  PATIENCE_MS = 600000,
  // For a gang that was disbanded for any other reason.
  SHORT_REST_MS = 1000,
};

// By partition, the handle of the last gang that was let gather there. It may name another ask by now.
static struct {
  uint32_t *ptr;
  size_t len;
} gatherers;

// How many containers of the ask the node holds beside `used`, up to `most`.
static int64_t times(const heddle_ask_t *ask, const heddle_node_t *node, const int64_t *used, int64_t most) {
  if (node->facts.partition != ask->facts.partition) return 0;
  for (size_t kind = 0; kind < ask->facts.size.len; kind++) {
    int64_t each = ask->facts.size.ptr[kind], room = amount(node->facts.size, kind) - used[kind];
    if (each > 0 && room / each < most) most = room / each;
  }
  return most > 0 ? most : 0;
}

// Under a constraint or a fleeting verdict, each container's place depends on those before it: there is no telling.
static bool fits_at_once(const heddle_ask_t *ask) {
  if (ask->terms.any_of.len > 0 || is_fleeting(ask)) return false;
  int64_t left = ask->facts.count;
  for (size_t i = 0; left > 0 && i < heddle_nodes.len; i++) {
    const heddle_node_t *node = &heddle_nodes.ptr[i];
    if (heddle_allows(ask, node)) left -= times(ask, node, node->used, left);
  }
  return left == 0;
}

// AMs may be waiting for the gang, so their room never frees up. It errs on the side of fitting.
static bool could_ever_fit(const heddle_ask_t *ask) {
  int64_t left = (int64_t)ask->facts.count + ask->gang.gathered;
  for (size_t i = 0; left > 0 && i < heddle_nodes.len; i++) {
    const heddle_node_t *node = &heddle_nodes.ptr[i];
    if ((is_fleeting(ask) || !heddle_is_vetoed(ask, node)) && heddle_allows_place(ask, node))
      left -= times(ask, node, node->used_by_masters, left);
  }
  return left == 0;
}

bool heddle_may_take(heddle_round_t *round, heddle_ask_t *ask) {
  if (!ask->is_gang || ask->facts.count == 0) return ask->facts.count > 0;
  if (round->now < ask->rests_until) {
    heddle_wake_at(round, ask->rests_until);
    return false;
  }
  if (ask->gang.gathered == 0 && fits_at_once(ask)) return true;
  uint32_t *gatherer = ROW(gatherers, ask->facts.partition);
  const heddle_ask_t *other = &heddle_asks.ptr[*gatherer];
  bool is_behind = other != ask && other->facts.partition == ask->facts.partition && other->facts.count > 0 &&
                   other->gang.gathered > 0;
  uint64_t deadline = (ask->gang.gathered > 0 ? ask->gang.since : round->now) + PATIENCE_MS;
  if (!is_behind && round->now < deadline && could_ever_fit(ask)) {
    *gatherer = ask->facts.id;
    heddle_wake_at(round, deadline);
    return true;
  }
  if (ask->gang.gathered > 0) {
    proposals_refusal_t refusal;
    proposals_method_round_disband(round->host, ask->facts.id, &refusal);
    ask->rests_until = round->now + (round->now < deadline ? SHORT_REST_MS : PATIENCE_MS / 10);
    heddle_wake_at(round, ask->rests_until);
  }
  return false;
}
