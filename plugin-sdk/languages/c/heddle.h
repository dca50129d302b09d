// What every kind of plugin has. bindings.h declares the rest, such as host_log and site_to_local.
//
// An exported function owns its arguments, and frees them. What it returns must come from malloc, as heddle_string's
// results do, since the bindings free that.
#pragma once

#include <stdlib.h>

#include "bindings.h"

// The policy defines these three.
extern const char *const heddle_version;
extern const char *const heddle_summary;
void heddle_configure(void);
// It may define this too: the prefixes of the yarn. keys that it reads, and then NULL.
extern const char *const heddle_hadoop_prefixes[];

// These work only during heddle_configure. A text stays valid for ever.
const char *heddle_text(const char *key, const char *fallback);
long heddle_integer(const char *key, long fallback);
// The text of the file in the config folder that `key` names, or NULL. Declares the grant `files`.
const char *heddle_file(const char *key);
// Tells the operator of a setting that works but is suspect.
void heddle_warn(const char *key, bindings_string_t message);
void heddle_refuse(const char *key, bindings_string_t message);
// Declares a grant that the operator must give.
void heddle_need(bindings_string_t grant);

// What `heddle plugin data set NAME FILE` last gave. Start with the name alone.
typedef struct {
  const char *name;
  // NULL while there is no such data.
  char *text;
  uint64_t version;
} heddle_data_t;

// Brings the text up to date, and says whether it has changed.
bool heddle_read_data(heddle_data_t *data);

// A new string, formatted as by printf.
__attribute__((format(printf, 1, 2))) bindings_string_t heddle_string(const char *format, ...);
// A string that borrows `text`, for passing to the host.
bindings_string_t heddle_borrow(const char *text);
bool heddle_equal(bindings_string_t a, bindings_string_t b);

// Adds an item to a list of the bindings.
#define HEDDLE_PUSH(list, ...) \
  ((list).ptr = realloc((list).ptr, ((list).len + 1) * sizeof *(list).ptr), (list).ptr[(list).len++] = __VA_ARGS__)
