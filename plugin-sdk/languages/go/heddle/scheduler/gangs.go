// Lets gangs come together without waiting for each other.
//
// A gang that fits at once needs no care. Of the others, one in each partition gathers room as it frees up, and only if
// it would fit beside the AMs that run there. It gives up what it has when that is no longer so, or when it takes too
// long.

package heddle

const (
	// How long a gang may gather. It then stands back for a tenth of that.
	patienceMs = 600_000
	// For a gang that was disbanded for any other reason.
	shortRestMs = 1000
)

// MayTake keeps gangs from blocking each other. Ask before serving any ask; if it may, give it all that it can get.
func (r *Round) MayTake(ask *Ask) bool {
	if ask.Gang == nil || ask.Count == 0 {
		return ask.Count > 0
	}
	if r.Now < ask.restsUntil {
		r.WakeAt(ask.restsUntil)
		return false
	}
	deadline := r.Now + patienceMs
	if ask.Gang.Gathered > 0 {
		deadline = ask.Gang.Since + patienceMs
	} else if r.fitsAtOnce(ask) {
		return true
	}
	gatherer := r.gatherers[ask.Partition]
	isBehind := gatherer != nil && gatherer != ask && gatherer.Count > 0 && gatherer.Gang.Gathered > 0
	if !isBehind && r.Now < deadline && r.couldEverFit(ask) {
		r.gatherers[ask.Partition] = ask
		r.WakeAt(deadline)
		return true
	}
	if ask.Gang.Gathered > 0 {
		r.Disband(ask)
		ask.restsUntil = r.Now + shortRestMs
		if r.Now >= deadline {
			ask.restsUntil = r.Now + patienceMs/10
		}
		r.WakeAt(ask.restsUntil)
	}
	return false
}

// Whether the ask's own partition holds so many, if each node has the room that it is said to.
func (v *View) hasRoom(ask *Ask, count uint32, room func(*Node) (free Resources, usable bool)) bool {
	left := int64(count)
	for _, node := range v.Nodes {
		if node.Partition != ask.Partition {
			continue
		}
		if free, usable := room(node); usable {
			times := left
			for kind, amount := range ask.Size {
				if amount > 0 {
					times = min(times, max(free[kind], 0)/amount)
				}
			}
			if left -= times; left == 0 {
				return true
			}
		}
	}
	return false
}

// Under a constraint or a fleeting verdict, each container's place depends on those before it: there is no telling.
func (v *View) fitsAtOnce(ask *Ask) bool {
	return len(ask.Terms.AnyOf) == 0 && !ask.class.isFleeting() &&
		v.hasRoom(ask, ask.Count, func(node *Node) (Resources, bool) { return node.Free, v.Allows(ask, node) })
}

// AMs may be waiting for the gang, so their room never frees up. It errs on the side of fitting.
func (v *View) couldEverFit(ask *Ask) bool {
	return v.hasRoom(ask, ask.Count+ask.Gang.Gathered, func(node *Node) (Resources, bool) {
		room := resources(node.Size)
		for id := range node.Containers {
			if container := v.Containers[id]; container.Master {
				room.add(container.Size, -1)
			}
		}
		return room, (ask.class.isFleeting() || ask.class.allows(node)) && v.allowsPlace(ask, node)
	})
}
