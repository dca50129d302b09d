// Counts allocation tags, and tests a node against an ask's constraint as the host will.

package heddle

import (
	"slices"

	changes "policy/build/bindings/heddle_plugin_changes"
)

// A tag on one node, on one rack, or with neither, in the whole cluster.
type tagArea struct {
	tag  string
	node *Node
	rack string
}

type tagCounts map[tagArea]map[*App]int

func (t tagCounts) count(container Container, step int) {
	for _, tag := range container.Tags {
		for _, area := range []tagArea{{tag: tag}, {tag: tag, node: container.Node}, {tag: tag, rack: container.Node.Rack}} {
			if t[area] == nil {
				t[area] = map[*App]int{}
			}
			if t[area][container.App] += step; t[area][container.App] == 0 {
				delete(t[area], container.App)
			}
			if len(t[area]) == 0 {
				delete(t, area)
			}
		}
	}
}

func (t tagCounts) allow(ask *Ask, node *Node) bool {
	fails := func(condition changes.Condition) bool { return !t.meets(ask, condition, node) }
	meetsAll := func(all []changes.Condition) bool { return !slices.ContainsFunc(all, fails) }
	return len(ask.Terms.AnyOf) == 0 || slices.ContainsFunc(ask.Terms.AnyOf, meetsAll)
}

func (t tagCounts) meets(ask *Ask, condition changes.Condition, node *Node) bool {
	switch condition.Tag() {
	case changes.ConditionHas:
		return slices.Contains(node.Attributes, condition.Has())
	case changes.ConditionLacks:
		return !slices.Contains(node.Attributes, condition.Lacks())
	}
	wanted := condition.Tags()
	countIn := func(area tagArea) (sum uint32) {
		for app, count := range t[area] {
			if isAmong(app, wanted.Owners, ask) {
				sum += uint32(count)
			}
		}
		return sum
	}
	least, area := wanted.Min, tagArea{tag: wanted.Tag, node: node}
	if wanted.ByRack {
		area = tagArea{tag: wanted.Tag, rack: node.Rack}
	}
	// Otherwise the first container of an ask that wants to be near its own could never start.
	if slices.Contains(ask.Terms.Tags, wanted.Tag) && isAmong(ask.Owner, wanted.Owners, ask) {
		least = min(least, countIn(tagArea{tag: wanted.Tag}))
	}
	count := countIn(area)
	return least <= count && count <= wanted.Max
}

func isAmong(app *App, owners changes.Owners, ask *Ask) bool {
	switch owners.Tag() {
	case changes.OwnersAsker:
		return app == ask.Owner
	case changes.OwnersOthers:
		return app != ask.Owner
	case changes.OwnersApp:
		return app.Sequence == owners.App()
	case changes.OwnersTagged:
		return slices.Contains(app.Tags, owners.Tagged())
	}
	return true
}
