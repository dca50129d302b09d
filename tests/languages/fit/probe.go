package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	changes "policy/build/bindings/heddle_plugin_changes"
	planner "policy/build/bindings/heddle_plugin_planner"
	"policy/build/heddle"
)

type policy struct{ heddle.Defaults }

var data = heddle.Data[int]{Name: "probe", Parse: func(text string) int {
	number, _ := strconv.Atoi(text)
	return number
}}

func init() {
	heddle.Register("0.1.0", "Reports what its view shows, proposes every ask on every node, and fails if the host disagrees",
		func(settings *heddle.Settings) heddle.Policy {
			settings.Need("preempt")
			return policy{}
		})
}

func (policy) OnChange(view *heddle.View, change changes.Change) {
	if change.Tag() == changes.ChangeAskAdded && view.Asks[change.AskAdded().Id] == nil {
		heddle.AddMetric("asks_heard", 1)
	}
}

func (policy) Plans(*heddle.View) []planner.Plan {
	return []planner.Plan{{Queue: "root.default", SubmitAcl: "*", ListAcl: "*", AdminAcl: "*"}}
}

func (policy) Fit(_ *heddle.View, request planner.Request) ([]changes.Slot, error) {
	return []changes.Slot{{Start: request.Arrival, End: request.Deadline, Size: request.Stages[0].Size}}, nil
}

func report(round *heddle.Round, victims []heddle.Container) {
	number, _ := data.Get()
	figures := map[string]uint64{
		"load_mb": 0, "holds": 0, "notices": 0, "allocated": 0, "expected_run_ms": 0, "tags": 0, "gangs": 0, "used_mb": 0,
		"pending_mb": 0, "active": 0, "reservations": 0, "best_scores": 0, "first_victim_mb": 0, "data": uint64(number),
		"local_time": heddle.NextLocal(round.Now, 18, 0) + uint64(heddle.ToLocal(round.Now).Hour),
	}
	for _, node := range round.Nodes {
		figures["load_mb"] += node.Load.MemoryMb
		if node.Hold != nil {
			figures["holds"] += node.Hold.Since
		}
	}
	for _, it := range victims {
		figures["notices"] += it.Noticed
		figures["allocated"] += it.Allocated + it.Sequence
		figures["expected_run_ms"] += it.ExpectedRunMs + uint64(it.Priority)
		figures["tags"] += uint64(len(it.Tags))
		figures["first_victim_mb"] = uint64(victims[0].Size[0])
	}
	for _, ask := range round.Asks {
		if ask.Gang != nil && ask.Gang.Gathered > 0 {
			figures["gangs"] += ask.Gang.Since + uint64(ask.Gang.Gathered)
		}
		if nodes := round.NodesFor(ask); len(nodes) > 0 {
			figures["best_scores"] += uint64(round.Score(ask, nodes[0]))
		}
	}
	for _, app := range round.Apps {
		figures["used_mb"] += uint64(app.Used[0])
		figures["pending_mb"] += uint64(app.Pending()[0])
		if app.Active {
			figures["active"]++
		}
	}
	for _, reservation := range round.Reservations {
		figures["reservations"] += reservation.Slots[0].End
	}
	for name, figure := range figures {
		heddle.SetMetric(name, float64(figure))
	}
}

// Whatever comes from a map is sorted, so that a seed can be replayed.
func (policy) Schedule(round *heddle.Round) uint64 {
	victims := slices.SortedFunc(maps.Values(round.Containers), func(a, b heddle.Container) int { return cmp.Compare(a.Id, b.Id) })
	round.RankVictims(victims)
	report(round, victims)

	for _, victim := range victims[:min(2, len(victims))] {
		if _, agreed := round.Notice(victim); !agreed || victim.Noticed != 0 && !round.WithdrawNotice(victim) {
			panic("it was refused")
		}
	}
	for _, id := range slices.Sorted(maps.Keys(round.Asks)) {
		ask := round.Asks[id]
		round.Activate(ask.Owner)
		for _, node := range round.Nodes {
			fits := round.Fits(ask, node)
			if fits != round.Allocate(ask, node) || round.Spent() && round.Fits(ask, node) {
				panic("the host and the SDK disagree on " + node.Host)
			}
			if round.Spent() {
				return round.Now
			}
			if !fits && !round.Hold(ask, node) && round.Allows(ask, node) {
				round.ReleaseHold(node)
			}
		}
	}
	return 0
}
