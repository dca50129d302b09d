package main

import (
	"slices"

	placement "policy/build/bindings/heddle_plugin_placement"
	"policy/build/heddle"
)

type policy struct{ tag, queue string }

func init() {
	heddle.Register("0.1.0", "Sends applications with a tag to a queue", func(settings *heddle.Settings) heddle.Policy {
		return policy{tag: settings.Text("tag", "nightly"), queue: settings.Text("queue", "batch")}
	})
}

func (p policy) Place(submission placement.Submission) placement.Decision {
	if !slices.Contains(submission.Tags, p.tag) {
		return placement.MakeDecisionPass()
	}
	heddle.AddMetric("moved", 1)
	return placement.MakeDecisionQueue(p.queue)
}
