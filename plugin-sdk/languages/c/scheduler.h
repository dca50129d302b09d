// A scheduler's copy of the host's ledger. The policy defines heddle_schedule. It may define the other functions of the
// WIT's `scheduler` too, but for `update`; without them, the leaf root.default takes every submission.
#pragma once

#include "heddle.h"

// Memory in MiB, vcores, and the rest.
enum { HEDDLE_RESOURCE_TYPES = 8 };

typedef struct {
  bool exists;
  changes_node_t facts;
  int64_t used[HEDDLE_RESOURCE_TYPES];
} heddle_node_t;

typedef struct {
  bool exists;
  changes_app_t facts;
  changes_avoidance_t avoids;
} heddle_app_t;

typedef struct {
  bool exists;
  changes_ask_t facts;
  changes_locality_t locality;
  uint64_t refused_in_turn;
} heddle_ask_t;

// Each is indexed by handle, and has gaps.
extern struct heddle_nodes {
  heddle_node_t *ptr;
  size_t len;
} heddle_nodes;
extern struct heddle_apps {
  heddle_app_t *ptr;
  size_t len;
} heddle_apps;
extern struct heddle_asks {
  heddle_ask_t *ptr;
  size_t len;
} heddle_asks;

typedef struct {
  uint64_t now;
  // How many more allocations the turn should make. At 0, return `now` to get another soon.
  uint32_t slice;
  uint32_t refusals;
  // The WIT's round, for all but allocating.
  proposals_borrow_round_t host;
} heddle_round_t;

// Takes a turn, and gives the time for the next, or 0 to wait for a change.
uint64_t heddle_schedule(heddle_round_t *round);

// Whether it is worth proposing. Only the host knows of placement constraints.
bool heddle_fits(const heddle_round_t *round, const heddle_ask_t *ask, const heddle_node_t *node);
// Grants one container, and says whether the host agreed.
bool heddle_allocate(heddle_round_t *round, heddle_ask_t *ask, heddle_node_t *node);
