// A scheduler's turn: each proposal goes to the host and, if it is accepted, into the view.

package heddle

import (
	"cmp"
	"slices"

	changes "policy/build/bindings/heddle_plugin_changes"
	proposals "policy/build/bindings/heddle_plugin_proposals"
)

// After this many refusals in a turn, an ask that has been refused is left for the next.
const maxRefusals = 1000

// Round is one turn. A proposal says whether the host agreed.
type Round struct {
	*View
	Now uint64
	// Host is the WIT's round, which the view does not follow.
	Host            *proposals.Round
	slice, refusals int
	nextTurn        uint64
}

// Spent says whether the turn has made its share of allocations. If so, return Now to get another soon.
func (r *Round) Spent() bool { return r.slice <= 0 }

// WakeAt asks for a turn no later than this, whatever the policy returns. 0 asks for nothing.
func (r *Round) WakeAt(time uint64) {
	if time != 0 && (r.nextTurn == 0 || time < r.nextTurn) {
		r.nextTurn = time
	}
}

// Fits says whether it is worth proposing.
func (r *Round) Fits(ask *Ask, node *Node) bool {
	for kind, amount := range ask.Size {
		if amount > 0 && amount > node.Free[kind] {
			return false
		}
	}
	if ask.Count > 0 && ask.class.isFleeting() && node.allocatedIn == r {
		r.WakeAt(r.Now)
		return false
	}
	return ask.stopped != r && r.Allows(ask, node) && (r.refusals < maxRefusals || ask.refused != r)
}

// Allocate grants one container, and ends the node's hold if it was for this ask.
func (r *Round) Allocate(ask *Ask, node *Node) bool {
	outcome := r.Host.Allocate(ask.Id, node.Id)
	if outcome.IsErr() {
		// It has met a limit which the view does not know, such as a queue's maximum.
		if outcome.Err() == proposals.RefusalOther && r.Fits(ask, node) {
			ask.stopped = r
		}
		r.refusals, ask.refused = r.refusals+1, r
		return false
	}
	r.add(changes.Container{
		Id: outcome.Ok().Container, Sequence: outcome.Ok().Sequence, App: ask.App, Node: node.Id, Size: ask.Size,
		Partition: ask.Partition, Priority: ask.Priority, Allocated: r.Now, ExpectedRunMs: ask.ExpectedRunMs,
		Master: ask.Master,
	}, ask.Terms.Tags)
	node.allocatedIn = r
	if node.Hold != nil && node.Hold.Ask == ask.Id {
		node.Hold = nil
	}
	for _, name := range []string{node.Host, node.Rack} {
		if place := ask.wantedPlace(name); place != nil {
			place.Count--
		}
	}
	ask.Count--
	// No change will say that this has met the constraint of an ask that was passed over.
	if len(ask.Terms.Tags) > 0 {
		r.WakeAt(r.Now)
	}
	made := 1
	if ask.Gang != nil {
		if ask.Gang.Gathered++; ask.Gang.Gathered == 1 {
			ask.Gang.Since = r.Now
		}
		// A turn that ended within a gang would leave it gathering for no reason.
		if ask.Count > 0 {
			return true
		}
		made = int(ask.Gang.Gathered)
	}
	r.slice -= made
	// The next container should go by the node's new verdict.
	if ask.class.isFleeting() {
		r.slice = 0
	}
	return true
}

// Activate records that the application has passed the limits on running applications.
func (r *Round) Activate(app *App) bool {
	agreed := !r.Host.Activate(app.Id).IsErr()
	app.Active = app.Active || agreed
	return agreed
}

// Hold records that the node is kept for the ask.
func (r *Round) Hold(ask *Ask, node *Node) bool {
	agreed := !r.Host.Hold(ask.Id, node.Id).IsErr()
	if agreed && node.Hold == nil {
		node.Hold = &changes.Hold{Node: node.Id, Ask: ask.Id, Since: r.Now}
	}
	return agreed
}

func (r *Round) ReleaseHold(node *Node) bool {
	agreed := !r.Host.ReleaseHold(node.Id).IsErr()
	if agreed {
		node.Hold = nil
	}
	return agreed
}

// RankVictims sorts them as the victim plugins would have them taken. Equals keep their order.
func (r *Round) RankVictims(containers []Container) {
	ids := make([]uint32, len(containers))
	for index, container := range containers {
		ids[index] = container.Id
	}
	ranks := map[uint32]uint32{}
	for index, rank := range r.Host.RankVictims(ids).Some() {
		ranks[ids[index]] = rank
	}
	slices.SortStableFunc(containers, func(a, b Container) int { return cmp.Compare(ranks[a.Id], ranks[b.Id]) })
}

// Notice warns the AM, and gives the earliest time for Preempt. It needs the grant preempt.
func (r *Round) Notice(container Container) (earliest uint64, agreed bool) {
	outcome := r.Host.Notice(container.Id)
	if !outcome.IsErr() {
		r.edit(container.Id, func(own *Container) { own.Noticed = cmp.Or(own.Noticed, r.Now) })
	}
	return outcome.Ok(), !outcome.IsErr()
}

func (r *Round) WithdrawNotice(container Container) bool {
	agreed := !r.Host.WithdrawNotice(container.Id).IsErr()
	if agreed {
		r.edit(container.Id, func(own *Container) { own.Noticed = 0 })
	}
	return agreed
}

// Preempt kills a container whose notice period has passed. It leaves the view after this turn.
func (r *Round) Preempt(container Container) bool { return !r.Host.Preempt(container.Id).IsErr() }

// Disband gives up the containers that a gang has gathered. They leave the view after this turn.
func (r *Round) Disband(ask *Ask) bool { return !r.Host.Disband(ask.Id).IsErr() }

// Reject ends an ask that can never be granted, and tells its AM why.
func (r *Round) Reject(ask *Ask, reason string) bool { return !r.Host.Reject(ask.Id, reason).IsErr() }
