package main

import (
	"fmt"

	reviews "policy/build/bindings/heddle_plugin_reviews"
	"policy/build/heddle"
)

type policy struct{ lifetimeS, maxCount int }

func init() {
	heddle.Register("0.1.0", "Gives each job a lifetime, and limits the count of an ask", func(settings *heddle.Settings) heddle.Policy {
		p := policy{lifetimeS: settings.Integer("lifetime-s", 86_400), maxCount: settings.Integer("max-count", 1000)}
		if p.lifetimeS < 1 {
			settings.Refuse("lifetime-s", "it must be at least 1")
		}
		return p
	})
}

func (p policy) ReviewJob(_ uint64, job reviews.Job, _ reviews.Usage) reviews.Decision {
	if job.LifetimeS.IsSome() {
		return heddle.Accept()
	}
	return heddle.Accept(reviews.MakeAmendmentLifetimeS(uint64(p.lifetimeS)))
}

func (p policy) ReviewAsk(_ uint64, ask reviews.Ask, _ reviews.Usage) reviews.Decision {
	if int(ask.Count) > p.maxCount {
		return heddle.Refuse(fmt.Sprintf("an ask may be for at most %d containers", p.maxCount))
	}
	return heddle.Accept()
}
