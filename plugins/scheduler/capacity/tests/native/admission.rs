use heddle_plugin_sdk::Submission;
use heddle_plugin_sdk::scheduler::{Admission, Scheduler};

use crate::{cluster, shares};

fn admit(text: &str, change: impl FnOnce(&mut Submission)) -> Result<Admission, String> {
    let mut submission =
        Submission { user: "alice".into(), groups: vec!["staff".into()], queue: "a".into(), ..Default::default() };
    change(&mut submission);
    let mut bench =
        cluster(&format!("root.queues=a; root.a.capacity=100; yarn.cluster.max-application-priority=10; {text}"));
    let (scheduler, view) = bench.parts();
    scheduler.admit(view, &submission, None)
}

#[test]
fn a_lifetime_is_the_default_or_what_was_asked_within_the_maximum() {
    let both = "root.maximum-application-lifetime=100; root.a.default-application-lifetime=30";
    for (case, text, asked, granted) in [
        ("no limits", "", None, None),
        ("the default", both, None, Some(30)),
        ("above the default", both, Some(60), Some(60)),
        ("above the inherited maximum", both, Some(600), Some(100)),
        ("the maximum serves as the default", "root.a.maximum-application-lifetime=100", None, Some(100)),
        (
            "0 lifts the parent's",
            "root.maximum-application-lifetime=9; root.a.maximum-application-lifetime=0",
            None,
            None,
        ),
    ] {
        assert_eq!(admit(text, |it| it.lifetime_s = asked).unwrap().lifetime_s, granted, "{case}");
    }
}

#[test]
fn a_priority_comes_from_the_submission_an_acl_a_workflow_or_the_queue() {
    let acl =
        "root.a.acl_application_max_priority=[user=bob max_priority=9] [group=staff max_priority=4 default_priority=2]";
    let enforced = &format!("yarn.acl.enable=true; {acl}");
    let workflow = "workflow-priority-mappings=nightly:root.a:7";
    for (case, text, asked, granted) in [
        ("the queue's default", "root.a.default-application-priority=3", None, Some(3)),
        ("capped by the cluster", "", Some(99), Some(10)),
        ("the ACL's default", enforced, None, Some(2)),
        ("within the ACL", enforced, Some(4), Some(4)),
        ("above the ACL", enforced, Some(5), None),
        ("ACLs are off", acl, Some(5), Some(5)),
        ("not in the ACL", "yarn.acl.enable=true; root.a.acl_application_max_priority=[user=bob]", None, None),
        ("by workflow", workflow, None, Some(7)),
        ("a workflow does not override", workflow, Some(1), Some(1)),
    ] {
        let admitted = admit(text, |it| (it.priority, it.tags) = (asked, vec!["workflowid:nightly".into()]));
        assert_eq!(admitted.ok().map(|admission| admission.priority), granted, "{case}");
    }
}

#[test]
fn one_user_has_a_part_of_the_queues_applications() {
    let mut bench =
        cluster("root.queues=a; root.a.capacity=100; maximum-applications=4; minimum-user-limit-percent=50");
    let admitted = ["al", "al", "al", "bo", "cy", "di"].map(|user| bench.submit(user, "a").is_ok());
    assert_eq!(admitted, [true, true, false, true, true, false]);
}

#[test]
fn flexible_queues_share_by_weight_within_their_limits() {
    let mut bench = cluster(
        "root.queues=t; root.t.capacity=100; root.t.auto-queue-creation-v2.enabled=true;
         root.t.auto-queue-creation-v2.max-queues=2; root.t.auto-queue-creation-v2.parent-template.capacity=3w;
         root.t.*.auto-queue-creation-v2.leaf-template.maximum-capacity=50",
    );
    for queue in ["t.solo", "root.t.ml.x", "ml.y"] {
        bench.submit("alice", queue).unwrap();
    }
    assert_eq!(shares(&mut bench), "t 32/32, t.solo 8/32, t.ml 24/32, t.ml.x 12/16, t.ml.y 12/16");
    for (queue, cause) in [
        ("t.third", "already has 2 queues"),
        ("t.ml.z.deep", "only 1 level(s) deep"),
        ("t.solo.x", "there is no queue root.t.solo.x"),
        ("t.ml.", "cannot be the name"),
    ] {
        let refusal = bench.submit("alice", queue).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_managed_parent_gives_the_templates_guarantee_while_it_lasts() {
    let text = "root.queues=u; root.u.capacity=100; root.u.auto-create-child-queue.enabled=true;
        root.u.leaf-queue-template.capacity=50";
    let mut bench = cluster(text);
    assert!(["u.x", "u.y", "u.z"].iter().all(|queue| bench.submit("alice", queue).is_ok()));
    assert_eq!(shares(&mut bench), "u 32/32, u.x 16/32, u.y 16/32, u.z 0/32");
    let mut strict = cluster(&format!("{text}; root.u.auto-create-child-queue.fail-on-exceeding-parent-capacity=true"));
    assert_eq!(["u.x", "u.y", "u.z"].map(|queue| strict.submit("alice", queue).is_ok()), [true, true, false]);
}
