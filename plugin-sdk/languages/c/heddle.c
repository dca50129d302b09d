#define _GNU_SOURCE
#include "heddle.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static exports_plugin_list_setting_t *settings;
static exports_plugin_configured_t *configured;

// The bindings refer to this, in place of the world's type, which `heddle plugin build` adds.
void __component_type_object_force_link_bindings(void) {}

__attribute__((weak)) const char *const heddle_hadoop_prefixes[] = {NULL};

bindings_string_t heddle_string(const char *format, ...) {
  char *text;
  va_list args;
  va_start(args, format);
  int length = vasprintf(&text, format, args);
  va_end(args);
  if (length < 0) abort();
  return (bindings_string_t){(uint8_t *)text, (size_t)length};
}

bindings_string_t heddle_borrow(const char *text) { return (bindings_string_t){(uint8_t *)text, strlen(text)}; }

bool heddle_equal(bindings_string_t a, bindings_string_t b) { return a.len == b.len && !memcmp(a.ptr, b.ptr, a.len); }

const char *heddle_text(const char *key, const char *fallback) {
  HEDDLE_PUSH(configured->used, heddle_string("%s", key));
  for (size_t i = 0; i < settings->len; i++) {
    if (!heddle_equal(settings->ptr[i].key, heddle_borrow(key))) continue;
    uint8_t *start = settings->ptr[i].value.ptr, *end = start + settings->ptr[i].value.len;
    while (start < end && isspace(*start)) start++;
    while (start < end && isspace(end[-1])) end--;
    if (start < end) return strndup((char *)start, (size_t)(end - start));
  }
  return fallback;
}

long heddle_integer(const char *key, long fallback) {
  const char *text = heddle_text(key, NULL);
  if (!text) return fallback;
  char *end;
  errno = 0;
  long value = strtol(text, &end, 10);
  if (*end || errno) heddle_refuse(key, heddle_string("\"%s\" is not a whole number", text));
  return value;
}

// Takes the string over.
static char *terminated(bindings_string_t string) {
  char *text = strndup(string.len > 0 ? (char *)string.ptr : "", string.len);
  if (!text) abort();
  bindings_string_free(&string);
  return text;
}

const char *heddle_file(const char *key) {
  if (!heddle_text(key, NULL)) return NULL;
  heddle_need(heddle_string("files"));
  bindings_string_t name = heddle_borrow(key), text, cause;
  if (host_setting_file(&name, &text, &cause)) return terminated(text);
  heddle_refuse(key, cause);
  return NULL;
}

bool heddle_read_data(heddle_data_t *data) {
  bindings_string_t name = heddle_borrow(data->name), text;
  uint64_t version = site_data_version(&name);
  if (version == data->version) return false;
  free(data->text);
  data->text = site_data(&name, &text) ? terminated(text) : NULL;
  data->version = version;
  return true;
}

void heddle_warn(const char *key, bindings_string_t message) {
  HEDDLE_PUSH(configured->notes,
              (exports_plugin_note_t){EXPORTS_PLUGIN_SEVERITY_WARNING, heddle_string("%s", key), message});
}

void heddle_refuse(const char *key, bindings_string_t message) {
  HEDDLE_PUSH(configured->notes,
              (exports_plugin_note_t){EXPORTS_PLUGIN_SEVERITY_ERROR, heddle_string("%s", key), message});
}

void heddle_need(bindings_string_t grant) { HEDDLE_PUSH(configured->needs, grant); }

void exports_plugin_describe(exports_plugin_manifest_t *ret) {
  *ret = (exports_plugin_manifest_t){
      .version = heddle_string("%s", heddle_version),
      .abi = heddle_string("1.0.0"),
      .summary = heddle_string("%s", heddle_summary),
  };
  // Volatile, or the compiler takes the list to be as short as the default.
  for (const char *const *volatile prefix = heddle_hadoop_prefixes; *prefix; prefix++)
    HEDDLE_PUSH(ret->hadoop_prefixes, heddle_string("%s", *prefix));
}

void exports_plugin_configure(exports_plugin_list_setting_t *given, exports_plugin_configured_t *ret) {
  *ret = (exports_plugin_configured_t){0};
  settings = given;
  configured = ret;
  heddle_configure();
  exports_plugin_list_setting_free(given);
}
