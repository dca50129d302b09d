package main

import (
	victims "policy/build/bindings/heddle_plugin_victims"
	"policy/build/heddle"
)

type policy struct{ masterCost int }

func init() {
	heddle.Register("0.1.0", "Takes the smallest containers first, and AMs last", func(settings *heddle.Settings) heddle.Policy {
		return policy{settings.Integer("master-cost", 1_000_000)}
	})
}

func (p policy) Cost(_ uint64, _ victims.Cause, candidate victims.Candidate) float64 {
	cost := float64(candidate.Size.MemoryMb)
	if candidate.Master {
		cost += float64(p.masterCost)
	}
	return cost
}
