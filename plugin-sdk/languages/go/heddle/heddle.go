// Package heddle joins a policy to the generated bindings. A plugin calls Register from an init function.
package heddle

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	host "policy/build/bindings/heddle_plugin_host"
	plugin "policy/build/bindings/heddle_plugin_plugin"
)

var (
	manifest  plugin.Manifest
	configure func(*Settings) Policy
	policy    Policy
)

// Register names the function that makes the one instance of the policy.
func Register(version, summary string, make func(*Settings) Policy) {
	manifest, configure = plugin.Manifest{Version: version, Abi: "1.0.0", Summary: summary}, make
}

// ReadHadoopKeys names the prefixes of the yarn. keys that the settings are to have too. Call it after Register.
func ReadHadoopKeys(prefixes ...string) { manifest.HadoopPrefixes = prefixes }

// Log and Warn write a line to the daemon's log.
func Log(format string, args ...any)  { host.Log(host.LevelInfo, fmt.Sprintf(format, args...)) }
func Warn(format string, args ...any) { host.Log(host.LevelWarn, fmt.Sprintf(format, args...)) }

// AddMetric and SetMetric change a figure that `heddle plugin stats` shows.
func AddMetric(name string, amount float64) { host.AddMetric(name, amount) }
func SetMetric(name string, value float64)  { host.SetMetric(name, value) }

// Settings holds the plugin's settings, and what it has to say about them.
type Settings struct {
	values     map[string]string
	configured plugin.Configured
}

func (s *Settings) Text(key, fallback string) string {
	s.configured.Used = append(s.configured.Used, key)
	if value := s.values[key]; value != "" {
		return value
	}
	return fallback
}

func (s *Settings) Integer(key string, fallback int) int {
	text := s.Text(key, strconv.Itoa(fallback))
	value, err := strconv.Atoi(text)
	if err != nil {
		s.Refuse(key, fmt.Sprintf("%q is not a whole number", text))
	}
	return value
}

// Table gives the settings whose keys start with key and a dot, by the rest of their keys.
func (s *Settings) Table(key string) map[string]string {
	s.configured.Used = append(s.configured.Used, key+".*")
	table := map[string]string{}
	for _, own := range slices.Sorted(maps.Keys(s.values)) {
		if rest, found := strings.CutPrefix(own, key+"."); found {
			table[rest] = s.Text(own, "")
		}
	}
	return table
}

// File gives the text of the file in the config folder that key names, if it names one. It declares the grant files.
func (s *Settings) File(key string) (text string, found bool) {
	if s.Text(key, "") == "" {
		return "", false
	}
	s.Need("files")
	outcome := host.SettingFile(key)
	if outcome.IsErr() {
		s.Refuse(key, outcome.Err())
	}
	return outcome.Ok(), !outcome.IsErr()
}

// Warn tells the operator of a setting that works but is suspect.
func (s *Settings) Warn(key, message string) {
	s.configured.Notes = append(s.configured.Notes, plugin.Note{Severity: plugin.SeverityWarning, Key: key, Message: message})
}

func (s *Settings) Refuse(key, message string) {
	s.configured.Notes = append(s.configured.Notes, plugin.Note{Severity: plugin.SeverityError, Key: key, Message: message})
}

// Need declares a grant that the operator must give.
func (s *Settings) Need(grant string) { s.configured.Needs = append(s.configured.Needs, grant) }

// Describe and Configure are for the bindings.
func Describe() plugin.Manifest { return manifest }

func Configure(pairs []plugin.Setting) plugin.Configured {
	settings := Settings{values: map[string]string{}}
	for _, pair := range pairs {
		settings.values[pair.Key] = strings.TrimSpace(pair.Value)
	}
	policy = configure(&settings)
	return settings.configured
}
