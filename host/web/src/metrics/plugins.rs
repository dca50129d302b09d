//! The metrics of a daemon's plugins. Each version has series of its own, so that a swap resets no counter.

use heddle_proto::v1::Plugin;

use super::sheet::Sheet;

/// Those that have never run and have no problem are left out.
pub fn add(sheet: &mut Sheet, plugins: &[Plugin]) {
    for plugin in plugins.iter().filter(|it| it.active || it.calls > 0 || !it.problem.is_empty()) {
        let digest = format!("{:.12}", plugin.digest);
        let labels = [("kind", plugin.kind.as_str()), ("plugin", &plugin.name), ("digest", &digest)];
        let with = |name, value| [&labels[..], &[(name, value)]].concat();
        let seconds = |microseconds: u64| microseconds as f64 / 1e6;

        sheet
            .gauge("heddle_plugin_active", "1 if it is in use.")
            .add(&with("version", &*plugin.version), plugin.active);
        sheet
            .gauge("heddle_plugin_failed", "1 if it is out of use because it was refused or has faulted.")
            .add(&labels, !plugin.active && !plugin.problem.is_empty());
        sheet.counter("heddle_plugin_calls", "Calls into it.").add(&labels, plugin.calls as f64);
        sheet.counter("heddle_plugin_busy_seconds", "Time spent in it.").add(&labels, seconds(plugin.busy_us));
        sheet
            .gauge("heddle_plugin_longest_call_seconds", "Its longest call since it was loaded.")
            .add(&labels, seconds(plugin.longest_call_us));
        sheet
            .gauge("heddle_plugin_memory_bytes", "The most memory that an instance has had.")
            .add(&labels, plugin.memory_bytes as f64);
        sheet.counter("heddle_plugin_faults", "Traps, and limits passed.").add(&labels, plugin.faults as f64);
        if plugin.kind == "scheduler" {
            sheet
                .counter("heddle_plugin_refused_proposals", "Proposals that the ledger has refused.")
                .add(&labels, plugin.refused_proposals as f64);
        }
        for (name, &value) in &plugin.metrics {
            sheet.gauge("heddle_plugin_metric", "A figure of the plugin's own.").add(&with("name", name), value);
        }
    }
}
