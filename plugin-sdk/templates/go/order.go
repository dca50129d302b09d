package main

import (
	ranks "policy/build/bindings/heddle_plugin_ranks"
	"policy/build/heddle"
)

type policy struct{ heddle.Defaults }

func init() {
	heddle.Register("0.1.0", "Serves the application that wants least first",
		func(*heddle.Settings) heddle.Policy { return policy{} })
}

// Lower keys go first. There are RankQueue and RankNode too.
func (policy) RankApp(standing ranks.AppStanding) ranks.Key {
	return ranks.Key{First: standing.PendingMemoryMb, Second: int64(standing.Sequence)}
}
