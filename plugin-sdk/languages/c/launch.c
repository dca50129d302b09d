#include "launch.h"

bool heddle_has_env(const launches_container_t *container, const char *name) {
  for (size_t i = 0; i < container->env.len; i++) {
    if (heddle_equal(container->env.ptr[i].name, heddle_borrow(name))) return true;
  }
  return false;
}

void heddle_set_env(launches_borrow_adjustment_t adjustment, const char *name, bindings_string_t value) {
  bindings_string_t borrowed = heddle_borrow(name);
  launches_method_adjustment_set_env(adjustment, &borrowed, &value);
  free(value.ptr);
}

bool exports_launch_adjust(uint64_t now, launches_container_t *container, launches_borrow_adjustment_t adjustment,
                           bindings_string_t *err) {
  bool is_ok = heddle_adjust(now, container, adjustment, err);
  launches_container_free(container);
  return is_ok;
}
