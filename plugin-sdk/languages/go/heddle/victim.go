package heddle

import victims "policy/build/bindings/heddle_plugin_victims"

// Policy says what it costs to lose a container. The cheapest are taken first.
type Policy interface {
	Cost(now uint64, cause victims.Cause, candidate victims.Candidate) float64
}

// Costs is for the bindings.
func Costs(now uint64, cause victims.Cause, candidates []victims.Candidate) []float64 {
	costs := make([]float64, len(candidates))
	for index, candidate := range candidates {
		costs[index] = policy.Cost(now, cause, candidate)
	}
	return costs
}
