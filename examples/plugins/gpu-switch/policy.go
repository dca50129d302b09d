// Gpu-switch gives a container GPUs that are all on one PCI switch, so that they reach each other directly. Of the
// switches that would do it takes the fullest, which keeps whole ones free for larger containers.
package main

import (
	"fmt"
	"maps"
	"slices"

	fits "policy/build/bindings/heddle_plugin_fits"
	"policy/build/heddle"
)

type policy struct{ resource, attribute string }

func init() {
	heddle.Register("0.1.0", "Gives each container GPUs that share a switch", func(settings *heddle.Settings) heddle.Policy {
		return policy{settings.Text("resource", "yarn.io/gpu"), settings.Text("attribute", "pci-switch")}
	})
}

func (policy) Reads() []fits.Fact { return []fits.Fact{fits.FactSize, fits.FactDevices} }

func (p policy) Judge(_ uint64, ask fits.Ask, node fits.Node) fits.Verdict {
	wanted := int(heddle.Amount(ask.Size, p.resource))
	if wanted == 0 {
		return fits.Verdict{}
	}
	free := map[string][]string{}
	for _, device := range node.FreeDevices {
		if device.ResourceName == p.resource {
			name := heddle.Attribute(device.Attributes, p.attribute)
			free[name] = append(free[name], device.Id)
		}
	}
	var best []string
	for _, name := range slices.Sorted(maps.Keys(free)) {
		if len(free[name]) >= wanted && (best == nil || len(free[name]) < len(best)) {
			best = free[name]
		}
	}
	if best == nil {
		return heddle.Veto(fmt.Sprintf("no %s has %d of %s free", p.attribute, wanted, p.resource))
	}
	return fits.Verdict{Score: int64(wanted - len(best)), Devices: best[:wanted]}
}
