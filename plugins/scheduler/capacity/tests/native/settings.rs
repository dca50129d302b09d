use heddle_plugin_sdk::scheduler::Resources;
use heddle_plugin_sdk::{Plugin, Severity};
use scheduler_capacity::Capacity;

use crate::{PREFIX, cluster, settings, shares};

const TWO: &str = "root.queues=a,b; root.a.capacity=25; root.b.capacity=75";

/// The notes of one severity, as `key: message`, without the scheduler's prefix.
fn notes(text: &str, severity: Severity) -> Vec<String> {
    let mut settings = settings(text);
    Capacity::configure(&mut settings).unwrap();
    let notes = settings.notes().iter().filter(|note| note.severity == severity);
    notes.map(|note| format!("{}: {}", note.key, note.message).replace(PREFIX, "")).collect()
}

#[test]
fn with_no_settings_one_user_fills_the_cluster() {
    let mut bench = cluster("");
    let app = bench.submit("alice", "default").unwrap();
    bench.ask(app, 40, Resources::new(1024, 1));
    bench.schedule(0);
    assert_eq!(bench.view()[app].containers.len(), 32);
}

#[test]
fn each_form_of_capacity_divides_the_cluster() {
    for (case, text, expected) in [
        ("weights", "root.queues=a,b; root.a.capacity=1w; root.b.capacity=3w", "a 8/32, b 24/32"),
        (
            "a maximum is of the parent's",
            "root.queues=a; root.a.capacity=1w; root.a.maximum-capacity=50; root.a.queues=x,y; root.a.x.capacity=25;
             root.a.x.maximum-capacity=50; root.a.y.capacity=75",
            "a 32/16, a.x 8/8, a.y 24/16",
        ),
        (
            "absolute amounts with units",
            "root.queues=a; root.a.capacity=[memory=4Gi,vcores=4]; root.a.maximum-capacity=[memory-mb=6144, vcores=6]",
            "a 4/6",
        ),
        (
            "absolute amounts shrink alike on a small cluster",
            "root.queues=a,b; root.a.capacity=[memory=16Gi,vcores=1]; root.b.capacity=[memory=48Gi,vcores=1]",
            "a 8/32, b 24/32",
        ),
        (
            "the example of mixed forms in Hadoop's manual",
            "legacy-queue-mode.enabled=false; root.queues=d,t,u; root.t.queues=x,y,z; root.d.capacity=1w;
             root.t.capacity=[memory=16384,vcores=16]; root.t.x.capacity=[memory=50%,vcores=50%];
             root.t.y.capacity=[memory=1w,vcores=1w]; root.t.z.capacity=[memory=12288,vcores=12]; root.u.capacity=75",
            "d 4/32, t 16/32, t.x 2/32, t.y 2/32, t.z 12/32, u 12/32",
        ),
        (
            "tables of heddle.toml, one named like a property",
            "queues.prod.capacity=75; queues.prod.etl.capacity=100; queues.prod.etl.maximum-capacity=50;
             queues.priority.capacity=25; queues.maximum-applications=5; queues.acl_submit_applications= ",
            "priority 8/32, prod 24/32, prod.etl 24/16",
        ),
    ] {
        assert_eq!(shares(&mut cluster(text)), expected, "{case}");
    }
}

#[test]
fn a_refusal_names_its_key_and_cause() {
    for (change, expected) in [
        ("root.b.capacity=85", "root.b.capacity: the capacities under root add up to 110, not 100 (a 25, b 85)"),
        ("root.a.capacity=25%", "root.a.capacity: \"25%\" is not a number; leave out the percent sign"),
        ("root.a.capacity=1w", "root.a.capacity: root.a and root.b mix percentages, weights or absolute amounts"),
        ("root.a.maximum-capacity=120", "root.a.maximum-capacity: 120 is not a percentage"),
        ("root.a.maximum-capacity=2w", "root.a.maximum-capacity: a maximum cannot be a weight"),
        ("root.a.queues=x; root.a.x.capacity=[memory=1,vcores=1]", "root.a.capacity: the children of root.a have"),
        ("root.a.queues=x", "root.a.x.capacity: the capacities under root.a add up to 0"),
        ("root.a.state=PAUSED", "root.a.state: \"PAUSED\" is neither RUNNING nor STOPPED"),
        ("root.state=STOPPED; root.a.state=RUNNING", "root.a.state: a queue cannot be RUNNING under root"),
        ("root.a.maximum-allocation-mb=9000", "root.a.maximum-allocation-mb: 9000 is above the cluster's maximum"),
        ("root.a.user-settings.bob.weight=2", "root.a.user-settings.bob.weight: bob's weight of 2 is not from 0 to 1"),
        ("root.a.ordering-policy=lottery", "root.a.ordering-policy: no order plugin is named \"lottery\""),
        ("root.ordering-policy=fair", "root.ordering-policy: fair ranks applications, but root is a parent"),
        ("root.a.user-limit-factor=two", "root.a.user-limit-factor: \"two\" is not a number"),
        ("resource-calculator=Other", "resource-calculator: \"Other\" is neither"),
        (
            "root.maximum-application-lifetime=5; root.a.default-application-lifetime=9",
            "root.a.default-application-lifetime: 9 s is above the maximum of 5 s",
        ),
        (
            "root.a.accessible-node-labels=x; root.a.default-node-label-expression=y",
            "root.a.default-node-label-expression: y is not among",
        ),
        (
            "root.a.accessible-node-labels.x.capacity=60",
            "root.b.accessible-node-labels.x.capacity: in partition x, the capacities under root add up to 60",
        ),
    ] {
        let errors = notes(&format!("{TWO}; {change}"), Severity::Error);
        assert!(matches!(&errors[..], [error] if error.starts_with(expected)), "{change}: {errors:?}");
    }
}

#[test]
fn every_fault_is_found_in_one_pass() {
    let errors =
        notes(&format!("{TWO}; root.a.priority=high; root.b.state=off; maximum-applications=x"), Severity::Error);
    assert_eq!(errors.len(), 3, "{errors:?}");
}

#[test]
fn a_suspect_setting_is_accepted_with_a_warning() {
    for (change, expected) in [
        ("root.b.maximum-capacity=50", "the maximum of 50% is below the capacity of 75%"),
        ("root.a.maximum-capasity=70", "did you mean root.a.maximum-capacity?"),
        ("root.a.max-capacity=70", "did you mean root.a.maximum-capacity?"),
        ("root.a.disable-preemption=true", "did you mean root.a.disable_preemption?"),
        ("node-localty-delay=4", "did you mean node-locality-delay?"),
        ("root.old.capacity=20", "no queue root.old is configured"),
        ("a.user-limit-factor=2", "a path starts with root"),
        ("root.a.reservable=true", "reservation-system.enable is off"),
        ("per-node-heartbeat.maximum-offswitch-assignments=1", "not on heartbeats"),
        ("root.a.disable_preemption=yes", "\"yes\" is neither true nor false"),
        ("maximum-am-resource-percent=10", "this is a fraction"),
        ("queues.a.capasity=3", "did you mean"),
    ] {
        let text = format!("{TWO}; {change}");
        assert_eq!(notes(&text, Severity::Error), [""; 0], "{change}");
        let warnings = notes(&text, Severity::Warning);
        assert!(matches!(&warnings[..], [warning] if warning.contains(expected)), "{change}: {warnings:?}");
    }
}

#[test]
fn templates_and_other_plugins_keys_draw_no_warning() {
    let text = "root.queues=m,f; root.m.capacity=1w; root.f.capacity=1w; queue-mappings=u:a:m.a;
        root.m.auto-create-child-queue.enabled=true; root.m.leaf-queue-template.capacity=5;
        root.f.auto-queue-creation-v2.enabled=true; root.f.auto-queue-creation-v2.parent-template.capacity=2w;
        root.f.*.auto-queue-creation-v2.template.ordering-policy=fair;
        root.f.named.auto-queue-creation-v2.leaf-template.capacity=3w; root.f.named.maximum-capacity=40";
    assert_eq!(notes(text, Severity::Warning), [""; 0]);
}
