package main

import (
	health "policy/build/bindings/heddle_plugin_health"
	probes "policy/build/bindings/heddle_plugin_probes"
	"policy/build/heddle"
)

type policy struct{ file string }

func init() {
	heddle.Register("0.1.0", "Takes a node out while a file exists", func(settings *heddle.Settings) heddle.Policy {
		file := settings.Text("file", "/etc/heddle/maintenance")
		settings.Need("read:" + file)
		return policy{file}
	})
}

func (p policy) Check(uint64) health.Verdict {
	switch text := probes.ReadFile(p.file); {
	case text.IsErr():
		return health.MakeVerdictUnhealthy(text.Err())
	case text.Ok().IsSome():
		return health.MakeVerdictUnhealthy("in maintenance: " + text.Ok().Some())
	default:
		return health.MakeVerdictHealthy()
	}
}
