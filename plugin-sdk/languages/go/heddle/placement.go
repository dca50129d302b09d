package heddle

import placement "policy/build/bindings/heddle_plugin_placement"

type Policy interface {
	Place(placement.Submission) placement.Decision
}

// Place is for the bindings.
func Place(submission placement.Submission) placement.Decision { return policy.Place(submission) }
