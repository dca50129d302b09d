package main

import (
	fits "policy/build/bindings/heddle_plugin_fits"
	"policy/build/heddle"
)

type policy struct{ attribute string }

func init() {
	heddle.Register("0.1.0", "Keeps AMs off spot nodes, and prefers those for other containers",
		func(settings *heddle.Settings) heddle.Policy {
			return policy{settings.Text("attribute", "rm.yarn.io/spot")}
		})
}

func (policy) Reads() []fits.Fact { return []fits.Fact{fits.FactMaster} }

func (p policy) Judge(_ uint64, ask fits.Ask, node fits.Node) fits.Verdict {
	switch {
	case heddle.Attribute(node.Attributes, p.attribute) != "true":
		return fits.Verdict{}
	case ask.Master:
		return heddle.Veto("an AM must not run on a spot node")
	default:
		return fits.Verdict{Score: 1}
	}
}
