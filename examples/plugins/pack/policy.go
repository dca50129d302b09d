// Pack fills the fullest node that has room, so that whole nodes stay empty for large containers, or for an autoscaler
// to switch off. Applications are served by priority, and then in turn.
package main

import (
	"cmp"
	"maps"
	"slices"

	"policy/build/heddle"
)

type policy struct{ heddle.Defaults }

func init() {
	heddle.Register("0.1.0", "Packs containers onto as few nodes as it can",
		func(*heddle.Settings) heddle.Policy { return policy{} })
}

func (policy) Schedule(round *heddle.Round) uint64 {
	asks := slices.SortedFunc(maps.Values(round.Asks), func(a, b *heddle.Ask) int {
		return cmp.Or(cmp.Compare(b.Owner.Priority, a.Owner.Priority), cmp.Compare(a.Owner.Sequence, b.Owner.Sequence),
			cmp.Compare(a.Priority, b.Priority))
	})
	nodes := slices.DeleteFunc(slices.Clone(round.Nodes), func(node *heddle.Node) bool { return node.Free[0] <= 0 })
	for _, ask := range asks {
		if !round.MayTake(ask) {
			continue
		}
		slices.SortStableFunc(nodes, func(a, b *heddle.Node) int {
			return cmp.Or(cmp.Compare(round.Score(ask, b), round.Score(ask, a)), cmp.Compare(a.Free[0], b.Free[0]))
		})
		for _, node := range nodes {
			for round.Fits(ask, node) && round.Allocate(ask, node) {
				if round.Spent() {
					return round.Now
				}
			}
		}
	}
	return 0
}
