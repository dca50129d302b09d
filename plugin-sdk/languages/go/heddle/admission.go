package heddle

import reviews "policy/build/bindings/heddle_plugin_reviews"

// Policy refuses or amends submissions and asks.
type Policy interface {
	ReviewJob(now uint64, job reviews.Job, usage reviews.Usage) reviews.Decision
	ReviewAsk(now uint64, ask reviews.Ask, usage reviews.Usage) reviews.Decision
}

// Accept lets it pass, with these changes.
func Accept(amendments ...reviews.Amendment) reviews.Decision {
	return reviews.MakeDecisionAccept(amendments)
}

// Refuse turns it down. The reason is shown to the user.
func Refuse(reason string) reviews.Decision { return reviews.MakeDecisionRefuse(reason) }

// Defaults can be embedded in a policy. It accepts everything as it is.
type Defaults struct{}

func (Defaults) ReviewJob(uint64, reviews.Job, reviews.Usage) reviews.Decision { return Accept() }
func (Defaults) ReviewAsk(uint64, reviews.Ask, reviews.Usage) reviews.Decision { return Accept() }

// ReviewJob and ReviewAsk are for the bindings.
func ReviewJob(now uint64, job reviews.Job, usage reviews.Usage) reviews.Decision {
	return policy.ReviewJob(now, job, usage)
}

func ReviewAsk(now uint64, ask reviews.Ask, usage reviews.Usage) reviews.Decision {
	return policy.ReviewAsk(now, ask, usage)
}
