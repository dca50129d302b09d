package main

import (
	"strconv"

	executor "policy/build/bindings/heddle_plugin_executor"
	"policy/build/heddle"
)

type policy struct{ niceness int }

func init() {
	heddle.Register("0.1.0", "Runs containers at a lower priority", func(settings *heddle.Settings) heddle.Policy {
		return policy{settings.Integer("niceness", 10)}
	})
}

func (p policy) Prepare(container executor.Container, plan *executor.Plan) error {
	argv := []string{"nice", "-n", strconv.Itoa(p.niceness)}
	if container.Command.Tag() == executor.CommandArgv {
		argv = append(argv, container.Command.Argv()...)
	} else {
		argv = append(argv, "bash", "-c", container.Command.Shell())
	}
	plan.Command(argv)
	for _, variable := range container.Env {
		plan.SetEnv(variable.Name, variable.Value)
	}
	return nil
}
