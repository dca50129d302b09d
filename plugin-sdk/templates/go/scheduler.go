package main

import (
	"cmp"
	"maps"
	"slices"

	"policy/build/heddle"
)

type policy struct{ heddle.Defaults }

func init() {
	heddle.Register("0.1.0", "Serves the oldest application first, on the first node with room",
		func(*heddle.Settings) heddle.Policy { return policy{} })
}

func (policy) Schedule(round *heddle.Round) uint64 {
	asks := slices.SortedFunc(maps.Values(round.Asks), func(a, b *heddle.Ask) int {
		return cmp.Or(cmp.Compare(a.Owner.Sequence, b.Owner.Sequence), cmp.Compare(a.Priority, b.Priority))
	})
	for _, ask := range asks {
		if !round.MayTake(ask) {
			continue
		}
		for _, node := range round.NodesFor(ask) {
			for round.Fits(ask, node) && round.Allocate(ask, node) {
				if round.Spent() {
					return round.Now
				}
			}
		}
	}
	return 0
}
