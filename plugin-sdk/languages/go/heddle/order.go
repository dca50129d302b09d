package heddle

import ranks "policy/build/bindings/heddle_plugin_ranks"

// Policy gives each subject a key. Lower keys go first. The bindings' package heddle_plugin_subject has more on what is
// ranked, such as its past usage and its expected run time.
type Policy interface {
	RankQueue(ranks.QueueStanding) ranks.Key
	RankApp(ranks.AppStanding) ranks.Key
	RankNode(ranks.NodeStanding) ranks.Key
}

// Defaults can be embedded in a policy. It ranks all subjects alike.
type Defaults struct{}

func (Defaults) RankQueue(ranks.QueueStanding) ranks.Key { return ranks.Key{IgnoresUsage: true} }
func (Defaults) RankApp(ranks.AppStanding) ranks.Key     { return ranks.Key{IgnoresUsage: true} }
func (Defaults) RankNode(ranks.NodeStanding) ranks.Key   { return ranks.Key{IgnoresUsage: true} }

// RankQueue, RankApp and RankNode are for the bindings.
func RankQueue(standing ranks.QueueStanding) ranks.Key { return policy.RankQueue(standing) }
func RankApp(standing ranks.AppStanding) ranks.Key     { return policy.RankApp(standing) }
func RankNode(standing ranks.NodeStanding) ranks.Key   { return policy.RankNode(standing) }
