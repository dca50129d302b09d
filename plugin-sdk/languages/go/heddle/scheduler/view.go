// A scheduler's copy of the host's ledger, kept current from its changes. It makes no decisions.

package heddle

import (
	"cmp"
	"slices"

	changes "policy/build/bindings/heddle_plugin_changes"
	verdicts "policy/build/bindings/heddle_plugin_verdicts"
)

// View is a copy of the host's ledger. Its maps are by handle.
type View struct {
	Now uint64
	// Nodes is in the order in which they joined.
	Nodes        []*Node
	Partitions   map[uint32]changes.Partition
	Apps         map[uint32]*App
	Asks         map[uint32]*Ask
	Containers   map[uint32]Container
	Reservations map[string]changes.Reservation
	nodes        map[uint32]*Node
	classes      map[uint32]*askClass
	tags         tagCounts
	// The last gang that MayTake let gather in each partition.
	gatherers map[uint32]*Ask
}

var view = View{
	Partitions:   map[uint32]changes.Partition{},
	Apps:         map[uint32]*App{},
	Asks:         map[uint32]*Ask{},
	Containers:   map[uint32]Container{},
	Reservations: map[string]changes.Reservation{},
	nodes:        map[uint32]*Node{},
	classes:      map[uint32]*askClass{},
	tags:         tagCounts{},
	gatherers:    map[uint32]*Ask{},
}

// Node gives the node with this handle, or nil.
func (v *View) Node(id uint32) *Node { return v.nodes[id] }

// Sums gives the size of a partition's nodes, and that of the containers on them.
func (v *View) Sums(partition uint32) (total, used Resources) {
	for _, node := range v.Nodes {
		if node.Partition == partition {
			total.add(resources(node.Size), 1)
			used.add(node.Free, -1)
		}
	}
	used.add(total, 1)
	return total, used
}

// Allows says whether the host would allow it if there were room. Holds are not looked at.
func (v *View) Allows(ask *Ask, node *Node) bool {
	return ask.class.allows(node) && v.allowsPlace(ask, node) && v.tags.allow(ask, node)
}

func (v *View) allowsPlace(ask *Ask, node *Node) bool {
	relaxed := ask.Locality.Relax
	if rack := ask.wantedPlace(node.Rack); rack != nil {
		relaxed = rack.Relax
	}
	return ask.Count > 0 && node.Open &&
		(!ask.Node.IsSome() || ask.Node.Some() == node.Id) &&
		(ask.Partition == node.Partition || ask.Partition == 0 && !ask.Master && !v.Partitions[node.Partition].Exclusive) &&
		(relaxed || ask.wantedPlace(node.Host) != nil) &&
		!slices.Contains(ask.Owner.Avoids, node.Host) && !slices.Contains(ask.Owner.Avoids, node.Rack)
}

// Score is what the fit plugins make of the node for the ask. Higher is better.
func (v *View) Score(ask *Ask, node *Node) int64 {
	if ask.class == nil {
		return 0
	}
	return ask.class.scores[node.Id]
}

// NodesFor gives the nodes that no fit plugin keeps the ask off, the highest score first.
func (v *View) NodesFor(ask *Ask) []*Node {
	nodes := slices.Clone(v.Nodes)
	if ask.class != nil {
		nodes = slices.DeleteFunc(nodes, func(node *Node) bool { return !ask.class.allows(node) })
		slices.SortStableFunc(nodes, func(a, b *Node) int { return cmp.Compare(v.Score(ask, b), v.Score(ask, a)) })
	}
	return nodes
}

func (v *View) charge(container Container, sign int64) {
	container.App.Used.add(container.Size, sign)
	container.Node.Free.add(container.Size, -sign)
	v.tags.count(container, int(sign))
}

func (v *View) add(facts changes.Container, tags []string) {
	container := Container{
		App: v.Apps[facts.App], Node: v.nodes[facts.Node], Size: resources(facts.Size), Id: facts.Id,
		Sequence: facts.Sequence, Partition: facts.Partition, Priority: facts.Priority, Allocated: facts.Allocated,
		ExpectedRunMs: facts.ExpectedRunMs, Master: facts.Master, Tags: tags,
	}
	v.Containers[facts.Id] = container
	container.App.Containers[facts.Id], container.Node.Containers[facts.Id] = true, true
	v.charge(container, 1)
}

func (v *View) remove(container Container) {
	v.charge(container, -1)
	delete(container.App.Containers, container.Id)
	delete(container.Node.Containers, container.Id)
	delete(v.Containers, container.Id)
}

func (v *View) edit(id uint32, change func(*Container)) {
	container := v.Containers[id]
	v.charge(container, -1)
	change(&container)
	v.charge(container, 1)
	v.Containers[id] = container
}

func (v *View) setNode(facts changes.Node) {
	node := v.nodes[facts.Id]
	if node == nil {
		node = &Node{Containers: map[uint32]bool{}}
		v.nodes[facts.Id], v.Nodes = node, append(v.Nodes, node)
	}
	// Its size and its rack may be others.
	for id := range node.Containers {
		v.charge(v.Containers[id], -1)
	}
	node.Node, node.Free = facts, resources(facts.Size)
	for id := range node.Containers {
		v.charge(v.Containers[id], 1)
	}
}

func (v *View) apply(change changes.Change) {
	switch change.Tag() {
	case changes.ChangePartitionSet:
		v.Partitions[change.PartitionSet().Id] = change.PartitionSet()
	case changes.ChangePartitionRemoved:
		delete(v.Partitions, change.PartitionRemoved())
	case changes.ChangeNodeSet:
		v.setNode(change.NodeSet())
	case changes.ChangeNodeLoad:
		v.nodes[change.NodeLoad().Node].Load = change.NodeLoad()
	case changes.ChangeNodeRemoved:
		delete(v.nodes, change.NodeRemoved())
		v.Nodes = slices.DeleteFunc(v.Nodes, func(node *Node) bool { return node.Id == change.NodeRemoved() })
		for _, class := range v.classes {
			delete(class.scores, change.NodeRemoved())
		}
	case changes.ChangeAppSet:
		facts := change.AppSet()
		if v.Apps[facts.Id] == nil {
			v.Apps[facts.Id] = &App{Asks: map[uint32]*Ask{}, Containers: map[uint32]bool{}}
		}
		v.Apps[facts.Id].App = facts
	case changes.ChangeAppAvoids:
		v.Apps[change.AppAvoids().App].Avoids = change.AppAvoids().Places
	case changes.ChangeAppRemoved:
		delete(v.Apps, change.AppRemoved())
	case changes.ChangeAskAdded:
		facts := change.AskAdded()
		ask := &Ask{Ask: facts, Owner: v.Apps[facts.App], Locality: changes.Locality{Relax: true}}
		v.Asks[facts.Id], ask.Owner.Asks[facts.Id] = ask, ask
	case changes.ChangeAskCount:
		v.Asks[change.AskCount().Ask].Count = change.AskCount().Count
	case changes.ChangeAskLocality:
		v.Asks[change.AskLocality().Ask].Locality = change.AskLocality()
	case changes.ChangeAskTerms:
		v.Asks[change.AskTerms().Ask].Terms = change.AskTerms()
	case changes.ChangeAskGang:
		gang := change.AskGang()
		v.Asks[gang.Ask].Gang = &gang
	case changes.ChangeAskRemoved:
		ask := v.Asks[change.AskRemoved()]
		ask.Count = 0
		delete(ask.Owner.Asks, ask.Id)
		delete(v.Asks, ask.Id)
	case changes.ChangeContainerAdded:
		v.add(change.ContainerAdded(), nil)
	case changes.ChangeContainerResized:
		resize := change.ContainerResized()
		v.edit(resize.Container, func(container *Container) { container.Size = resources(resize.Size) })
	case changes.ChangeContainerTagged:
		tagged := change.ContainerTagged()
		v.edit(tagged.Container, func(container *Container) { container.Tags = tagged.Tags })
	case changes.ChangeContainerRemoved:
		v.remove(v.Containers[change.ContainerRemoved()])
	case changes.ChangeHoldSet:
		hold := change.HoldSet()
		v.nodes[hold.Node].Hold = &hold
	case changes.ChangeHoldRemoved:
		v.nodes[change.HoldRemoved()].Hold = nil
	case changes.ChangeNoticeSet:
		notice := change.NoticeSet()
		v.edit(notice.Container, func(container *Container) { container.Noticed = notice.Since })
	case changes.ChangeNoticeRemoved:
		v.edit(change.NoticeRemoved(), func(container *Container) { container.Noticed = 0 })
	case changes.ChangeReservationSet:
		v.Reservations[change.ReservationSet().Id] = change.ReservationSet()
	case changes.ChangeReservationRemoved:
		delete(v.Reservations, change.ReservationRemoved())
	}
}

func (v *View) applyFit(change verdicts.FitChange) {
	switch change.Tag() {
	case verdicts.FitChangeClassSet:
		facts := change.ClassSet()
		if v.classes[facts.Id] == nil {
			v.classes[facts.Id] = &askClass{}
		}
		*v.classes[facts.Id] = askClass{facts.Fleeting, map[uint32]int64{}}
	case verdicts.FitChangeClassRemoved:
		for _, ask := range v.Asks {
			if ask.class == v.classes[change.ClassRemoved()] {
				ask.class = nil
			}
		}
		delete(v.classes, change.ClassRemoved())
	case verdicts.FitChangeAskJoined:
		v.Asks[change.AskJoined().Ask].class = v.classes[change.AskJoined().ClassId]
	case verdicts.FitChangeVerdictSet:
		if verdict := change.VerdictSet(); verdict.Vetoed {
			delete(v.classes[verdict.ClassId].scores, verdict.Node)
		} else {
			v.classes[verdict.ClassId].scores[verdict.Node] = verdict.Score
		}
	}
}
