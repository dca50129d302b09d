package heddle

import (
	executor "policy/build/bindings/heddle_plugin_executor"
	"policy/build/wit/types"
)

type Policy interface {
	// An error fails the launch, and goes into the container's diagnostics.
	Prepare(executor.Container, *executor.Plan) error
}

// Prepare is for the bindings.
func Prepare(container executor.Container, plan *executor.Plan) types.Result[types.Unit, string] {
	defer plan.Drop()
	if err := policy.Prepare(container, plan); err != nil {
		return types.Err[types.Unit](err.Error())
	}
	return types.Ok[types.Unit, string](types.Unit{})
}
