#include "heddle.h"

const char *const heddle_version = "0.1.0";
const char *const heddle_summary = "Runs containers at a lower priority";

static bindings_string_t niceness;

void heddle_configure(void) { niceness = heddle_string("%ld", heddle_integer("niceness", 10)); }

bool exports_executor_prepare(exports_executor_container_t *container, plans_borrow_plan_t plan,
                              bindings_string_t *err) {
  exports_executor_command_t *command = &container->command;
  bindings_list_string_t argv = {0};
  HEDDLE_PUSH(argv, heddle_borrow("nice"));
  HEDDLE_PUSH(argv, heddle_borrow("-n"));
  HEDDLE_PUSH(argv, niceness);
  if (command->tag == EXPORTS_EXECUTOR_COMMAND_ARGV) {
    for (size_t i = 0; i < command->val.argv.len; i++) HEDDLE_PUSH(argv, command->val.argv.ptr[i]);
  } else {
    HEDDLE_PUSH(argv, heddle_borrow("bash"));
    HEDDLE_PUSH(argv, heddle_borrow("-c"));
    HEDDLE_PUSH(argv, command->val.shell);
  }
  plans_method_plan_command(plan, &argv);
  for (size_t i = 0; i < container->env.len; i++) {
    plans_method_plan_set_env(plan, &container->env.ptr[i].name, &container->env.ptr[i].value);
  }
  free(argv.ptr);
  exports_executor_container_free(container);
  return true;
}
