// What a view holds. wit/scheduler.wit describes the fields that come straight from the host.

package heddle

import changes "policy/build/bindings/heddle_plugin_changes"

// Resources holds memory in MiB, vcores, and the rest.
type Resources [8]int64

func resources(amounts []int64) (all Resources) {
	copy(all[:], amounts)
	return all
}

func (r *Resources) add(other Resources, times int64) {
	for kind, amount := range other {
		r[kind] += times * amount
	}
}

type Node struct {
	changes.Node
	// Free is negative if the node was shrunk below what it runs.
	Free Resources
	// Load is what it really uses, and zero until its agent has said.
	Load changes.Load
	// Hold is nil unless the node is kept for an ask. Keeping other asks off it is up to the policy.
	Hold *changes.Hold
	// Containers has the handles of those that run on it.
	Containers  map[uint32]bool
	allocatedIn *Round
}

type App struct {
	changes.App
	Used Resources
	// Avoids is its blacklist of hosts and racks.
	Avoids []string
	Asks   map[uint32]*Ask
	// Containers has the handles of its own.
	Containers map[uint32]bool
}

// Pending gives all that its asks still want.
func (a *App) Pending() (pending Resources) {
	for _, ask := range a.Asks {
		pending.add(resources(ask.Size), int64(ask.Count))
	}
	return pending
}

type Ask struct {
	changes.Ask
	Owner    *App
	Locality changes.Locality
	// Terms has its allocation tags and its constraint.
	Terms changes.Terms
	// Gang is nil unless its containers start together or not at all.
	Gang             *changes.Gang
	class            *askClass
	restsUntil       uint64
	refused, stopped *Round
}

func (a *Ask) wantedPlace(name string) *changes.Place {
	for index := range a.Locality.Places {
		if place := &a.Locality.Places[index]; place.Name == name && place.Count > 0 {
			return place
		}
	}
	return nil
}

// The asks that the fit plugins cannot tell apart.
type askClass struct {
	// An allocation on a node outdates the verdict for that node.
	fleeting bool
	// By node. One that is missing is vetoed, or has not been judged.
	scores map[uint32]int64
}

func (c *askClass) isFleeting() bool { return c != nil && c.fleeting }

func (c *askClass) allows(node *Node) bool {
	if c == nil {
		return true
	}
	_, found := c.scores[node.Id]
	return found
}

type Container struct {
	App      *App
	Node     *Node
	Size     Resources
	Id       uint32
	Sequence uint64
	// Partition is the one that was asked for. If the node's is another, the room is borrowed.
	Partition     uint32
	Priority      int32
	Allocated     uint64
	ExpectedRunMs uint64
	Master        bool
	Tags          []string
	// Noticed is when its AM was told that it will be preempted, or 0.
	Noticed uint64
}
