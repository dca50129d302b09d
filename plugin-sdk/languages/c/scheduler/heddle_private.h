// What the files of the scheduler's SDK share, and a policy does not need.
#pragma once

#include "scheduler.h"

// The asks that the fit plugins cannot tell apart.
struct heddle_class {
  // An allocation on a node outdates the verdict for that node.
  bool fleeting;
  // By node.
  struct {
    bool allowed;
    int64_t score;
  } *ptr;
  size_t len;
};

void *heddle_reach(void *rows, size_t *length, size_t row_bytes, uint32_t handle);

// A table's row for a handle. A new one is all zeros.
#define ROW(table, handle) \
  ((table).ptr = heddle_reach((table).ptr, &(table).len, sizeof *(table).ptr, handle), &(table).ptr[handle])

static inline int64_t amount(types_resources_t resources, size_t kind) {
  return kind < resources.len ? resources.ptr[kind] : 0;
}

static inline bool is_fleeting(const heddle_ask_t *ask) { return ask->ask_class && ask->ask_class->fleeting; }

// heddle_view.c
void heddle_apply(changes_change_t *change);
void heddle_set_count(heddle_ask_t *ask, uint32_t count);
// Takes over the size.
void heddle_add_container(changes_container_t facts);
changes_place_t *heddle_wanted_place(const heddle_ask_t *ask, bindings_string_t name);
// As heddle_allows, but for the constraint and the fit plugins.
bool heddle_allows_place(const heddle_ask_t *ask, const heddle_node_t *node);

// heddle_verdicts.c
void heddle_apply_fit(const verdicts_fit_change_t *change);
void heddle_forget_verdicts(uint32_t node);
bool heddle_is_vetoed(const heddle_ask_t *ask, const heddle_node_t *node);

// heddle_tags.c
// Gives the container a copy of these in place of its own.
void heddle_set_tags(heddle_container_t *container, bindings_list_string_t tags);
bool heddle_meets_constraint(const heddle_ask_t *ask, const heddle_node_t *node);
