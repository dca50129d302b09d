// Keeps what the fit plugins have decided.
#include "heddle_private.h"

// By handle. A class has its own memory, so that an ask can point to it.
static struct {
  struct heddle_class **ptr;
  size_t len;
} classes;

void heddle_apply_fit(const verdicts_fit_change_t *change) {
  const __typeof__(change->val) *it = &change->val;
  switch (change->tag) {
    case VERDICTS_FIT_CHANGE_CLASS_SET: {
      struct heddle_class **own = ROW(classes, it->class_set.id);
      if (!*own && !(*own = calloc(1, sizeof **own))) abort();
      free((*own)->ptr);
      **own = (struct heddle_class){.fleeting = it->class_set.fleeting};
      break;
    }
    case VERDICTS_FIT_CHANGE_CLASS_REMOVED: {
      struct heddle_class **own = ROW(classes, it->class_removed);
      for (size_t i = 0; i < heddle_asks.len; i++) {
        if (heddle_asks.ptr[i].ask_class == *own) heddle_asks.ptr[i].ask_class = NULL;
      }
      if (*own) free((*own)->ptr);
      free(*own);
      *own = NULL;
      break;
    }
    case VERDICTS_FIT_CHANGE_ASK_JOINED:
      heddle_asks.ptr[it->ask_joined.ask].ask_class = classes.ptr[it->ask_joined.class_id];
      break;
    case VERDICTS_FIT_CHANGE_VERDICT_SET: {
      struct heddle_class *own = classes.ptr[it->verdict_set.class_id];
      __typeof__(own->ptr) verdict = ROW(*own, it->verdict_set.node);
      verdict->allowed = !it->verdict_set.vetoed;
      verdict->score = it->verdict_set.score;
      break;
    }
  }
}

void heddle_forget_verdicts(uint32_t node) {
  for (size_t i = 0; i < classes.len; i++) {
    if (classes.ptr[i] && node < classes.ptr[i]->len) classes.ptr[i]->ptr[node].allowed = false;
  }
}

// A node that has not been judged counts as vetoed.
bool heddle_is_vetoed(const heddle_ask_t *ask, const heddle_node_t *node) {
  const struct heddle_class *own = ask->ask_class;
  return own && (node->facts.id >= own->len || !own->ptr[node->facts.id].allowed);
}

int64_t heddle_score(const heddle_ask_t *ask, const heddle_node_t *node) {
  return ask->ask_class && !heddle_is_vetoed(ask, node) ? ask->ask_class->ptr[node->facts.id].score : 0;
}

static const heddle_ask_t *sorted_for;

static int better_first(const void *left, const void *right) {
  const heddle_node_t *a = *(heddle_node_t *const *)left, *b = *(heddle_node_t *const *)right;
  int64_t a_score = heddle_score(sorted_for, a), b_score = heddle_score(sorted_for, b);
  return a_score > b_score || (a_score == b_score && a < b) ? -1 : a != b;
}

heddle_node_t **heddle_nodes_for(const heddle_ask_t *ask) {
  static heddle_node_t **nodes;
  if (!(nodes = realloc(nodes, (heddle_nodes.len + 1) * sizeof *nodes))) abort();
  size_t count = 0;
  for (size_t i = 0; i < heddle_nodes.len; i++) {
    heddle_node_t *node = &heddle_nodes.ptr[i];
    if (node->exists && !heddle_is_vetoed(ask, node)) nodes[count++] = node;
  }
  nodes[count] = NULL;
  sorted_for = ask;
  if (ask->ask_class) qsort(nodes, count, sizeof *nodes, better_first);
  return nodes;
}
