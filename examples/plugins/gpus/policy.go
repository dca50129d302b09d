// Gpus takes a node out when a GPU has fallen off the PCI bus, or its link has lost lanes. Both show in sysfs, so no
// vendor's tool is run, and a hung driver cannot hang the check.
package main

import (
	"fmt"
	"strconv"
	"strings"

	health "policy/build/bindings/heddle_plugin_health"
	probes "policy/build/bindings/heddle_plugin_probes"
	"policy/build/heddle"
)

type policy struct {
	folder    string
	addresses []string
	lanes     int
}

func init() {
	heddle.Register("0.1.0", "Takes a node out when a GPU is gone or its link is degraded", func(settings *heddle.Settings) heddle.Policy {
		p := policy{
			folder:    settings.Text("folder", "/sys/bus/pci/devices"),
			addresses: strings.Fields(strings.ReplaceAll(settings.Text("addresses", ""), ",", " ")),
			lanes:     settings.Integer("lanes", 16),
		}
		for _, address := range p.addresses {
			settings.Need("read:" + p.file(address))
		}
		return p
	})
}

func (p policy) file(address string) string { return p.folder + "/" + address + "/current_link_width" }

func (p policy) Check(uint64) health.Verdict {
	var faults []string
	for _, address := range p.addresses {
		text := probes.ReadFile(p.file(address))
		// A device that no longer answers reads as 63 or 255 lanes.
		switch lanes, _ := strconv.Atoi(strings.TrimSpace(text.Ok().Some())); {
		case text.IsErr():
			faults = append(faults, text.Err())
		case lanes == 0 || lanes > 32:
			faults = append(faults, fmt.Sprintf("the GPU %s is off the bus", address))
		case lanes < p.lanes:
			faults = append(faults, fmt.Sprintf("the GPU %s has %d of its %d lanes", address, lanes, p.lanes))
		}
	}
	heddle.SetMetric("faulty_gpus", float64(len(faults)))
	if len(faults) == 0 {
		return health.MakeVerdictHealthy()
	}
	return health.MakeVerdictUnhealthy(strings.Join(faults, "; "))
}
