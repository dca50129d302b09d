// A scheduler's copy of the host's ledger, and its turn. The policy defines heddle_schedule. It may define the other
// functions of the WIT's `scheduler` and `planner` too, but for `update`; without them, the leaf root.default takes
// every submission.
#pragma once

#include "heddle.h"

// Memory in MiB, vcores, and the rest.
enum { HEDDLE_RESOURCE_TYPES = 8 };

// Each `facts` is the host's record, which wit/scheduler.wit describes.
typedef struct {
  bool exists;
  changes_partition_t facts;
} heddle_partition_t;

typedef struct {
  bool exists;
  changes_node_t facts;
  int64_t used[HEDDLE_RESOURCE_TYPES];
  // The part of that which AMs have.
  int64_t used_by_masters[HEDDLE_RESOURCE_TYPES];
  // What it really uses. Zero until its agent has said.
  changes_load_t load;
  // Keeping other asks off a held node is up to the policy.
  bool is_held;
  changes_hold_t hold;
  uint64_t allocated_in_turn;
} heddle_node_t;

typedef struct {
  bool exists;
  changes_app_t facts;
  changes_avoidance_t avoids;
  int64_t used[HEDDLE_RESOURCE_TYPES];
  // All that its asks still want.
  int64_t pending[HEDDLE_RESOURCE_TYPES];
} heddle_app_t;

typedef struct {
  bool exists;
  changes_ask_t facts;
  changes_locality_t locality;
  uint64_t refused_in_turn;
  // Its allocation tags and its constraint.
  changes_terms_t terms;
  bool is_gang;
  changes_gang_t gang;
  // The rest is the SDK's own.
  struct heddle_class *ask_class;
  uint64_t stopped_in_turn, rests_until;
} heddle_ask_t;

typedef struct {
  bool exists;
  changes_container_t facts;
  bindings_list_string_t tags;
  // When its AM was told that it will be preempted, or 0.
  uint64_t noticed;
} heddle_container_t;

// Each is indexed by handle, and has gaps. An allocation may move the containers, and a change any of them.
extern struct heddle_partitions {
  heddle_partition_t *ptr;
  size_t len;
} heddle_partitions;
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
extern struct heddle_containers {
  heddle_container_t *ptr;
  size_t len;
} heddle_containers;

// In no order, and with no gaps.
extern struct heddle_reservations {
  changes_reservation_t *ptr;
  size_t len;
} heddle_reservations;

// The time of the host's latest update or turn.
extern uint64_t heddle_now;

// Whether the host would allow it if there were room. Holds are not looked at.
bool heddle_allows(const heddle_ask_t *ask, const heddle_node_t *node);
// What the fit plugins make of the node for the ask. Higher is better.
int64_t heddle_score(const heddle_ask_t *ask, const heddle_node_t *node);
// The nodes that no fit plugin keeps the ask off, the highest score first, and then NULL. It lasts until the next call.
heddle_node_t **heddle_nodes_for(const heddle_ask_t *ask);

typedef struct {
  uint64_t now;
  // How many more allocations the turn should make. At 0, return `now` to get another soon.
  uint32_t slice;
  uint32_t refusals;
  // The WIT's round. The view does not follow what is done through it, so it is for `reject`, `preempt` and `disband`.
  proposals_borrow_round_t host;
  // The rest is the SDK's own.
  uint64_t turn, *next_turn;
} heddle_round_t;

// Takes a turn, and gives the time for the next, or 0 to wait for a change.
uint64_t heddle_schedule(heddle_round_t *round);
// The policy may define this, to hear of each change just before the view shows it.
void heddle_on_change(const changes_change_t *change);

// Asks for a turn no later than this, whatever the policy returns. 0 asks for nothing.
void heddle_wake_at(const heddle_round_t *round, uint64_t time);
// Keeps gangs from blocking each other. Ask before serving any ask; if it may, give it all that it can get.
bool heddle_may_take(heddle_round_t *round, heddle_ask_t *ask);
// Whether it is worth proposing.
bool heddle_fits(const heddle_round_t *round, const heddle_ask_t *ask, const heddle_node_t *node);
// Sorts containers' handles as the victim plugins would have them taken. Those that they cannot tell apart keep their
// order.
void heddle_rank_victims(heddle_round_t *round, uint32_t *containers, size_t count);

// Each of these says whether the host agreed.
// Grants one container, and ends the node's hold if it was for this ask.
bool heddle_allocate(heddle_round_t *round, heddle_ask_t *ask, heddle_node_t *node);
// Records that the application has passed the limits on running applications.
bool heddle_activate(heddle_round_t *round, heddle_app_t *app);
// Records that the node is kept for the ask.
bool heddle_hold(heddle_round_t *round, const heddle_ask_t *ask, heddle_node_t *node);
bool heddle_release_hold(heddle_round_t *round, heddle_node_t *node);
// Warns the AM, and gives the earliest time for `preempt`. Needs the grant `preempt`.
bool heddle_notice(heddle_round_t *round, heddle_container_t *container, uint64_t *earliest);
bool heddle_withdraw_notice(heddle_round_t *round, heddle_container_t *container);
