package heddle

import (
	facts "policy/build/bindings/heddle_plugin_facts"
	fits "policy/build/bindings/heddle_plugin_fits"
	"policy/build/wit/types"
)

// Policy vetoes or scores nodes for asks.
type Policy interface {
	// Reads lists the facts that Judge looks at. The others are shown to it as zero values.
	Reads() []fits.Fact
	// The verdict holds until the node or data that was read changes, or until its ValidUntil. A zero one allows the node.
	Judge(now uint64, ask fits.Ask, node fits.Node) fits.Verdict
}

// Veto keeps the ask off the node. `heddle why` shows the reason.
func Veto(reason string) fits.Verdict { return fits.Verdict{Veto: types.Some(reason)} }

// Attribute gives the value of a node's or a device's attribute, or "".
func Attribute(attributes []facts.Property, name string) string {
	for _, attribute := range attributes {
		if attribute.Name == name {
			return attribute.Value
		}
	}
	return ""
}

// Amount gives how much a size has of a resource other than memory and vcores, such as yarn.io/gpu.
func Amount(size facts.Size, resource string) int64 {
	for _, amount := range size.Others {
		if amount.Name == resource {
			return amount.Value
		}
	}
	return 0
}

// Reads and Judge are for the bindings.
func Reads() []fits.Fact { return policy.Reads() }

func Judge(now uint64, ask fits.Ask, nodes []fits.Node) []fits.Verdict {
	verdicts := make([]fits.Verdict, len(nodes))
	for index, node := range nodes {
		verdicts[index] = policy.Judge(now, ask, node)
	}
	return verdicts
}
