// Keeps containers' allocation tags, and tests a node against an ask's constraint as the host will.
#include "heddle_private.h"

// The handles of the containers that have tags. A test of a node looks at each.
static struct {
  uint32_t *ptr;
  size_t len;
} tagged;

void heddle_set_tags(heddle_container_t *container, bindings_list_string_t tags) {
  for (size_t i = 0; container->tags.len > 0 && i < tagged.len; i++) {
    if (tagged.ptr[i] == container->facts.id) tagged.ptr[i] = tagged.ptr[--tagged.len];
  }
  bindings_list_string_free(&container->tags);
  container->tags = (bindings_list_string_t){0};
  for (size_t i = 0; i < tags.len; i++)
    HEDDLE_PUSH(container->tags, heddle_string("%.*s", (int)tags.ptr[i].len, tags.ptr[i].ptr));
  if (tags.len > 0) HEDDLE_PUSH(tagged, container->facts.id);
}

static bool contains(bindings_list_string_t list, bindings_string_t item) {
  for (size_t i = 0; i < list.len; i++) {
    if (heddle_equal(list.ptr[i], item)) return true;
  }
  return false;
}

static bool is_among(uint32_t app, const changes_owners_t *owners, const heddle_ask_t *ask) {
  switch (owners->tag) {
    case CHANGES_OWNERS_ASKER:
      return app == ask->facts.app;
    case CHANGES_OWNERS_OTHERS:
      return app != ask->facts.app;
    case CHANGES_OWNERS_APP:
      return heddle_apps.ptr[app].facts.sequence == owners->val.app;
    case CHANGES_OWNERS_TAGGED:
      return contains(heddle_apps.ptr[app].facts.tags, owners->val.tagged);
    default:
      return true;
  }
}

static bool has_tags(const heddle_ask_t *ask, const changes_cardinality_t *wanted, const heddle_node_t *node) {
  uint32_t here = 0, anywhere = 0;
  for (size_t i = 0; i < tagged.len; i++) {
    const heddle_container_t *container = &heddle_containers.ptr[tagged.ptr[i]];
    if (!contains(container->tags, wanted->tag) || !is_among(container->facts.app, &wanted->owners, ask)) continue;
    const heddle_node_t *own = &heddle_nodes.ptr[container->facts.node];
    here += wanted->by_rack ? heddle_equal(own->facts.rack, node->facts.rack) : own == node;
    anywhere++;
  }
  // Otherwise the first container of an ask that wants to be near its own could never start.
  bool counts_itself = contains(ask->terms.tags, wanted->tag) && is_among(ask->facts.app, &wanted->owners, ask);
  uint32_t least = counts_itself && anywhere < wanted->min ? anywhere : wanted->min;
  return least <= here && here <= wanted->max;
}

static bool has_attribute(const heddle_node_t *node, const changes_attribute_t *wanted) {
  for (size_t i = 0; i < node->facts.attributes.len; i++) {
    const changes_attribute_t *own = &node->facts.attributes.ptr[i];
    if (heddle_equal(own->name, wanted->name)) return heddle_equal(own->value, wanted->value);
  }
  return false;
}

static bool meets(const heddle_ask_t *ask, const changes_condition_t *condition, const heddle_node_t *node) {
  if (condition->tag == CHANGES_CONDITION_HAS) return has_attribute(node, &condition->val.has);
  if (condition->tag == CHANGES_CONDITION_LACKS) return !has_attribute(node, &condition->val.lacks);
  return has_tags(ask, &condition->val.tags, node);
}

bool heddle_meets_constraint(const heddle_ask_t *ask, const heddle_node_t *node) {
  for (size_t i = 0; i < ask->terms.any_of.len; i++) {
    changes_list_condition_t all = ask->terms.any_of.ptr[i];
    size_t met = 0;
    while (met < all.len && meets(ask, &all.ptr[met], node)) met++;
    if (met == all.len) return true;
  }
  return ask->terms.any_of.len == 0;
}
