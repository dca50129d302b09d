// Keeps the copy of the host's ledger current from its changes. It makes no decisions.
#include <string.h>

#include "heddle_private.h"

struct heddle_partitions heddle_partitions;
struct heddle_nodes heddle_nodes;
struct heddle_apps heddle_apps;
struct heddle_asks heddle_asks;
struct heddle_containers heddle_containers;
struct heddle_reservations heddle_reservations;
uint64_t heddle_now;

void *heddle_reach(void *rows, size_t *length, size_t row_bytes, uint32_t handle) {
  if (handle < *length) return rows;
  size_t grown = (size_t)handle + handle / 2 + 1;
  rows = realloc(rows, grown * row_bytes);
  if (!rows) abort();
  memset((char *)rows + *length * row_bytes, 0, (grown - *length) * row_bytes);
  *length = grown;
  return rows;
}

static void charge(const changes_container_t *container, int64_t sign) {
  heddle_node_t *node = &heddle_nodes.ptr[container->node];
  for (size_t kind = 0; kind < container->size.len; kind++) {
    int64_t step = sign * container->size.ptr[kind];
    heddle_apps.ptr[container->app].used[kind] += step;
    node->used[kind] += step;
    if (container->master) node->used_by_masters[kind] += step;
  }
}

void heddle_add_container(changes_container_t facts) {
  *ROW(heddle_containers, facts.id) = (heddle_container_t){.exists = true, .facts = facts};
  charge(&facts, 1);
}

static void remove_container(heddle_container_t *container) {
  charge(&container->facts, -1);
  heddle_set_tags(container, (bindings_list_string_t){0});
  changes_container_free(&container->facts);
  *container = (heddle_container_t){0};
}

void heddle_set_count(heddle_ask_t *ask, uint32_t count) {
  int64_t *pending = heddle_apps.ptr[ask->facts.app].pending;
  for (size_t kind = 0; kind < ask->facts.size.len; kind++)
    pending[kind] += ask->facts.size.ptr[kind] * ((int64_t)count - ask->facts.count);
  ask->facts.count = count;
}

static void remove_reservation(bindings_string_t id) {
  for (size_t i = 0; i < heddle_reservations.len; i++) {
    if (!heddle_equal(heddle_reservations.ptr[i].id, id)) continue;
    changes_reservation_free(&heddle_reservations.ptr[i]);
    heddle_reservations.ptr[i] = heddle_reservations.ptr[--heddle_reservations.len];
    return;
  }
}

#define SWAP(a, b)           \
  do {                       \
    __typeof__(a) old = (a); \
    (a) = (b);               \
    (b) = old;               \
  } while (0)

// What a table keeps is swapped out of the change, so that freeing the change frees what it has replaced.
void heddle_apply(changes_change_t *change) {
  __typeof__(change->val) *it = &change->val;
  switch (change->tag) {
    case CHANGES_CHANGE_PARTITION_SET: {
      heddle_partition_t *partition = ROW(heddle_partitions, it->partition_set.id);
      partition->exists = true;
      SWAP(partition->facts, it->partition_set);
      break;
    }
    case CHANGES_CHANGE_PARTITION_REMOVED:
      ROW(heddle_partitions, it->partition_removed)->exists = false;
      break;
    case CHANGES_CHANGE_NODE_SET: {
      heddle_node_t *node = ROW(heddle_nodes, it->node_set.id);
      node->exists = true;
      SWAP(node->facts, it->node_set);
      break;
    }
    case CHANGES_CHANGE_NODE_LOAD:
      heddle_nodes.ptr[it->node_load.node].load = it->node_load;
      break;
    case CHANGES_CHANGE_NODE_REMOVED:
      changes_node_free(&heddle_nodes.ptr[it->node_removed].facts);
      heddle_nodes.ptr[it->node_removed] = (heddle_node_t){0};
      heddle_forget_verdicts(it->node_removed);
      break;
    case CHANGES_CHANGE_APP_SET: {
      heddle_app_t *app = ROW(heddle_apps, it->app_set.id);
      app->exists = true;
      SWAP(app->facts, it->app_set);
      break;
    }
    case CHANGES_CHANGE_APP_AVOIDS: {
      heddle_app_t *app = &heddle_apps.ptr[it->app_avoids.app];
      SWAP(app->avoids, it->app_avoids);
      break;
    }
    case CHANGES_CHANGE_APP_REMOVED: {
      heddle_app_t *app = &heddle_apps.ptr[it->app_removed];
      changes_app_free(&app->facts);
      changes_avoidance_free(&app->avoids);
      *app = (heddle_app_t){0};
      break;
    }
    case CHANGES_CHANGE_ASK_ADDED: {
      heddle_ask_t *ask = ROW(heddle_asks, it->ask_added.id);
      uint32_t count = it->ask_added.count;
      ask->exists = ask->locality.relax = true;
      it->ask_added.count = 0;
      SWAP(ask->facts, it->ask_added);
      heddle_set_count(ask, count);
      break;
    }
    case CHANGES_CHANGE_ASK_COUNT:
      heddle_set_count(&heddle_asks.ptr[it->ask_count.ask], it->ask_count.count);
      break;
    case CHANGES_CHANGE_ASK_LOCALITY: {
      heddle_ask_t *ask = &heddle_asks.ptr[it->ask_locality.ask];
      SWAP(ask->locality, it->ask_locality);
      break;
    }
    case CHANGES_CHANGE_ASK_TERMS: {
      heddle_ask_t *ask = &heddle_asks.ptr[it->ask_terms.ask];
      SWAP(ask->terms, it->ask_terms);
      break;
    }
    case CHANGES_CHANGE_ASK_GANG:
      heddle_asks.ptr[it->ask_gang.ask].is_gang = true;
      heddle_asks.ptr[it->ask_gang.ask].gang = it->ask_gang;
      break;
    case CHANGES_CHANGE_ASK_REMOVED: {
      heddle_ask_t *ask = &heddle_asks.ptr[it->ask_removed];
      heddle_set_count(ask, 0);
      changes_ask_free(&ask->facts);
      changes_locality_free(&ask->locality);
      changes_terms_free(&ask->terms);
      *ask = (heddle_ask_t){0};
      break;
    }
    case CHANGES_CHANGE_CONTAINER_ADDED:
      heddle_add_container(it->container_added);
      it->container_added = (changes_container_t){0};
      break;
    case CHANGES_CHANGE_CONTAINER_RESIZED: {
      changes_container_t *container = &heddle_containers.ptr[it->container_resized.container].facts;
      charge(container, -1);
      SWAP(container->size, it->container_resized.size);
      charge(container, 1);
      break;
    }
    case CHANGES_CHANGE_CONTAINER_TAGGED:
      heddle_set_tags(&heddle_containers.ptr[it->container_tagged.container], it->container_tagged.tags);
      break;
    case CHANGES_CHANGE_CONTAINER_REMOVED:
      remove_container(&heddle_containers.ptr[it->container_removed]);
      break;
    case CHANGES_CHANGE_HOLD_SET:
      heddle_nodes.ptr[it->hold_set.node].is_held = true;
      heddle_nodes.ptr[it->hold_set.node].hold = it->hold_set;
      break;
    case CHANGES_CHANGE_HOLD_REMOVED:
      heddle_nodes.ptr[it->hold_removed].is_held = false;
      break;
    case CHANGES_CHANGE_NOTICE_SET:
      heddle_containers.ptr[it->notice_set.container].noticed = it->notice_set.since;
      break;
    case CHANGES_CHANGE_NOTICE_REMOVED:
      heddle_containers.ptr[it->notice_removed].noticed = 0;
      break;
    case CHANGES_CHANGE_RESERVATION_SET:
      remove_reservation(it->reservation_set.id);
      HEDDLE_PUSH(heddle_reservations, it->reservation_set);
      it->reservation_set = (changes_reservation_t){0};
      break;
    case CHANGES_CHANGE_RESERVATION_REMOVED:
      remove_reservation(it->reservation_removed);
      break;
  }
}

changes_place_t *heddle_wanted_place(const heddle_ask_t *ask, bindings_string_t name) {
  for (size_t i = 0; i < ask->locality.places.len; i++) {
    changes_place_t *place = &ask->locality.places.ptr[i];
    if (place->count > 0 && heddle_equal(place->name, name)) return place;
  }
  return NULL;
}

bool heddle_allows_place(const heddle_ask_t *ask, const heddle_node_t *node) {
  const changes_ask_t *want = &ask->facts;
  const changes_node_t *have = &node->facts;
  if (!have->open || want->count == 0 || (want->node.is_some && want->node.val != have->id)) return false;
  bindings_list_string_t avoids = heddle_apps.ptr[want->app].avoids.places;
  for (size_t i = 0; i < avoids.len; i++) {
    if (heddle_equal(avoids.ptr[i], have->host) || heddle_equal(avoids.ptr[i], have->rack)) return false;
  }
  const changes_place_t *rack = heddle_wanted_place(ask, have->rack);
  bool borrows = want->partition == 0 && !want->master && !heddle_partitions.ptr[have->partition].facts.exclusive;
  return (want->partition == have->partition || borrows) &&
         (heddle_wanted_place(ask, have->host) || (rack ? rack->relax : ask->locality.relax));
}

bool heddle_allows(const heddle_ask_t *ask, const heddle_node_t *node) {
  return !heddle_is_vetoed(ask, node) && heddle_allows_place(ask, node) && heddle_meets_constraint(ask, node);
}
