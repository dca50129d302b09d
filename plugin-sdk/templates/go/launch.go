package main

import (
	"fmt"

	launches "policy/build/bindings/heddle_plugin_launches"
	"policy/build/heddle"
)

type policy struct{ percent int64 }

func init() {
	heddle.Register("0.1.0", "Tells each container how much heap it may use", func(settings *heddle.Settings) heddle.Policy {
		return policy{int64(settings.Integer("percent", 80))}
	})
}

func (p policy) Adjust(_ uint64, container launches.Container, adjustment *launches.Adjustment) error {
	adjustment.SetEnv("HEAP_MB", fmt.Sprint(container.Size.MemoryMb*p.percent/100))
	return nil
}
