package heddle

import site "policy/build/bindings/heddle_plugin_site"

// ToLocal gives a time, in milliseconds since 1970, as the site's clocks show it.
func ToLocal(at uint64) site.LocalTime { return site.ToLocal(at) }

// NextLocal gives the first time after this one at which the site's clocks reach hour:minute.
func NextLocal(after uint64, hour, minute uint8) uint64 { return site.NextLocal(after, hour, minute) }

// Data is what `heddle plugin data set NAME FILE` last gave, parsed once for each change.
type Data[Parsed any] struct {
	Name    string
	Parse   func(text string) Parsed
	version uint64
	parsed  Parsed
}

// Get gives the zero value while there is no such data.
func (d *Data[Parsed]) Get() (parsed Parsed, found bool) {
	if version := site.DataVersion(d.Name); version != d.version {
		if text := site.Data(d.Name); text.IsSome() {
			parsed = d.Parse(text.Some())
		}
		d.version, d.parsed = version, parsed
	}
	return d.parsed, d.version != 0
}
