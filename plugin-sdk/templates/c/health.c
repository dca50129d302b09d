#include "heddle.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Takes a node out while a file exists";

static const char *file;

void heddle_configure(void) {
  file = heddle_text("file", "/etc/heddle/maintenance");
  heddle_need(heddle_string("read:%s", file));
}

void exports_health_check(uint64_t now, exports_health_verdict_t *ret) {
  bindings_string_t path = heddle_borrow(file);
  bindings_option_string_t text;
  ret->tag = EXPORTS_HEALTH_VERDICT_UNHEALTHY;
  if (!probes_read_file(&path, &text, &ret->val.unhealthy)) return;
  if (text.is_some) {
    ret->val.unhealthy = heddle_string("in maintenance: %.*s", (int)text.val.len, text.val.ptr);
  } else {
    ret->tag = EXPORTS_HEALTH_VERDICT_HEALTHY;
  }
  bindings_option_string_free(&text);
}
