package heddle

import health "policy/build/bindings/heddle_plugin_health"

type Policy interface {
	Check(now uint64) health.Verdict
}

// Check is for the bindings.
func Check(now uint64) health.Verdict { return policy.Check(now) }
