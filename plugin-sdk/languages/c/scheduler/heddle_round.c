// A scheduler's turn: each proposal goes to the host and, if it is accepted, into the view.
#include "heddle_private.h"

// After this many refusals in a turn, an ask that has been refused is left for the next.
enum { MAX_REFUSALS = 1000 };

// Why the host refused the last proposal.
static proposals_refusal_t refusal;

void heddle_wake_at(const heddle_round_t *round, uint64_t time) {
  if (time != 0 && (*round->next_turn == 0 || time < *round->next_turn)) *round->next_turn = time;
}

bool heddle_fits(const heddle_round_t *round, const heddle_ask_t *ask, const heddle_node_t *node) {
  types_resources_t size = ask->facts.size;
  for (size_t kind = 0; kind < size.len; kind++) {
    if (size.ptr[kind] > 0 && size.ptr[kind] > amount(node->facts.size, kind) - node->used[kind]) return false;
  }
  if (ask->facts.count > 0 && is_fleeting(ask) && node->allocated_in_turn == round->turn) {
    heddle_wake_at(round, round->now);
    return false;
  }
  return ask->stopped_in_turn != round->turn && heddle_allows(ask, node) &&
         (round->refusals < MAX_REFUSALS || ask->refused_in_turn != round->turn);
}

bool heddle_allocate(heddle_round_t *round, heddle_ask_t *ask, heddle_node_t *node) {
  const changes_ask_t *wanted = &ask->facts;
  proposals_allocation_t allocation;
  if (!proposals_method_round_allocate(round->host, wanted->id, node->facts.id, &allocation, &refusal)) {
    // It has met a limit which the view does not know, such as a queue's maximum.
    if (refusal == PROPOSALS_REFUSAL_OTHER && heddle_fits(round, ask, node)) ask->stopped_in_turn = round->turn;
    round->refusals++;
    ask->refused_in_turn = round->turn;
    return false;
  }
  changes_container_t facts = {
      .id = allocation.container,
      .sequence = allocation.sequence,
      .app = wanted->app,
      .node = node->facts.id,
      .partition = wanted->partition,
      .priority = wanted->priority,
      .allocated = round->now,
      .expected_run_ms = wanted->expected_run_ms,
      .master = wanted->master,
  };
  for (size_t kind = 0; kind < wanted->size.len; kind++) HEDDLE_PUSH(facts.size, wanted->size.ptr[kind]);
  heddle_add_container(facts);
  heddle_set_tags(&heddle_containers.ptr[facts.id], ask->terms.tags);
  node->allocated_in_turn = round->turn;
  if (node->hold.ask == wanted->id) node->is_held = false;
  changes_place_t *host = heddle_wanted_place(ask, node->facts.host);
  changes_place_t *rack = heddle_wanted_place(ask, node->facts.rack);
  if (host) host->count--;
  if (rack) rack->count--;
  heddle_set_count(ask, wanted->count - 1);
  // No change will say that this has met the constraint of an ask that was passed over.
  if (ask->terms.tags.len > 0) heddle_wake_at(round, round->now);
  if (ask->is_gang && ask->gang.gathered++ == 0) ask->gang.since = round->now;
  // A turn that ended within a gang would leave it gathering for no reason.
  if (ask->is_gang && wanted->count > 0) return true;
  uint32_t made = ask->is_gang ? ask->gang.gathered : 1;
  // Under a fleeting verdict, the next container should go by the node's new one.
  round->slice = is_fleeting(ask) || made > round->slice ? 0 : round->slice - made;
  return true;
}

bool heddle_activate(heddle_round_t *round, heddle_app_t *app) {
  if (!proposals_method_round_activate(round->host, app->facts.id, &refusal)) return false;
  app->facts.active = true;
  return true;
}

bool heddle_hold(heddle_round_t *round, const heddle_ask_t *ask, heddle_node_t *node) {
  if (!proposals_method_round_hold(round->host, ask->facts.id, node->facts.id, &refusal)) return false;
  if (!node->is_held) node->hold = (changes_hold_t){node->facts.id, ask->facts.id, round->now};
  node->is_held = true;
  return true;
}

bool heddle_release_hold(heddle_round_t *round, heddle_node_t *node) {
  if (!proposals_method_round_release_hold(round->host, node->facts.id, &refusal)) return false;
  node->is_held = false;
  return true;
}

bool heddle_notice(heddle_round_t *round, heddle_container_t *container, uint64_t *earliest) {
  if (!proposals_method_round_notice(round->host, container->facts.id, earliest, &refusal)) return false;
  if (container->noticed == 0) container->noticed = round->now;
  return true;
}

bool heddle_withdraw_notice(heddle_round_t *round, heddle_container_t *container) {
  if (!proposals_method_round_withdraw_notice(round->host, container->facts.id, &refusal)) return false;
  container->noticed = 0;
  return true;
}

typedef struct {
  uint32_t rank, position, container;
} ranked_t;

static int first_to_go(const void *left, const void *right) {
  const ranked_t *a = left, *b = right;
  if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
  return (a->position > b->position) - (a->position < b->position);
}

void heddle_rank_victims(heddle_round_t *round, uint32_t *containers, size_t count) {
  proposals_list_container_id_t given = {containers, count};
  bindings_list_u32_t ranks;
  if (count == 0 || !proposals_method_round_rank_victims(round->host, &given, &ranks)) return;
  ranked_t *ranked = malloc(count * sizeof *ranked);
  if (!ranked) abort();
  for (uint32_t i = 0; i < count; i++) ranked[i] = (ranked_t){ranks.ptr[i], i, containers[i]};
  qsort(ranked, count, sizeof *ranked, first_to_go);
  for (size_t i = 0; i < count; i++) containers[i] = ranked[i].container;
  free(ranked);
  bindings_list_u32_free(&ranks);
}
