package heddle

import (
	launches "policy/build/bindings/heddle_plugin_launches"
	"policy/build/wit/types"
)

// Policy adjusts the plan of whichever executor starts a container.
type Policy interface {
	// An error fails the launch, and goes into the container's diagnostics.
	Adjust(now uint64, container launches.Container, adjustment *launches.Adjustment) error
}

// Adjust is for the bindings.
func Adjust(now uint64, container launches.Container, adjustment *launches.Adjustment) types.Result[types.Unit, string] {
	defer adjustment.Drop()
	if err := policy.Adjust(now, container, adjustment); err != nil {
		return types.Err[types.Unit](err.Error())
	}
	return types.Ok[types.Unit, string](types.Unit{})
}
