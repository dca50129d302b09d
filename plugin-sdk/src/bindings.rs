//! Code generated from the WIT.
//!
//! The worlds here are slices of the published ones: all imports, the `plugin` export, and each kind's own export.
//! The linker joins the slices that a plugin uses, so the shared types and the `plugin` glue exist only once.

#![allow(unsafe_code, missing_docs, clippy::all)]

pub use imports::heddle::plugin::*;

mod imports {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-imports; world imports {
            import heddle:plugin/host@1.0.0;
            import heddle:plugin/site@1.0.0;
            import heddle:plugin/cluster@1.0.0;
            import heddle:plugin/changes@1.0.0;
            import heddle:plugin/proposals@1.0.0;
            import heddle:plugin/ranking@1.0.0;
            import heddle:plugin/subject@1.0.0;
            import heddle:plugin/queue-tree@1.0.0;
            import heddle:plugin/probes@1.0.0;
            import heddle:plugin/plans@1.0.0;
            import heddle:plugin/verdicts@1.0.0;
            import heddle:plugin/facts@1.0.0;
            import heddle:plugin/fits@1.0.0;
            import heddle:plugin/victims@1.0.0;
            import heddle:plugin/reviews@1.0.0;
            import heddle:plugin/launches@1.0.0;
        }",
        world: "heddle:sdk-imports/imports",
        additional_derives: [PartialEq, Clone],
        generate_unused_types: true,
        generate_all,
    });
}

pub mod common {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-common; world common { export heddle:plugin/plugin@1.0.0; }",
        world: "heddle:sdk-common/common",
        with: { "heddle:plugin/types@1.0.0": crate::bindings::types, "heddle:plugin/plugin@1.0.0": generate },
        additional_derives: [PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_common",
    });
}

pub mod scheduler {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-scheduler; world scheduler {
            export heddle:plugin/scheduler@1.0.0;
            export heddle:plugin/planner@1.0.0;
            export heddle:plugin/fitting@1.0.0;
        }",
        world: "heddle:sdk-scheduler/scheduler",
        with: {
            "heddle:plugin/types@1.0.0": crate::bindings::types,
            "heddle:plugin/changes@1.0.0": crate::bindings::changes,
            "heddle:plugin/proposals@1.0.0": crate::bindings::proposals,
            "heddle:plugin/scheduler@1.0.0": generate,
            "heddle:plugin/verdicts@1.0.0": crate::bindings::verdicts,
            "heddle:plugin/planner@1.0.0": generate,
            "heddle:plugin/fitting@1.0.0": generate,
        },
        additional_derives: [PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_scheduler",
    });
}

pub mod order {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-order; world order { export heddle:plugin/order@1.0.0; }",
        world: "heddle:sdk-order/order",
        with: {
            "heddle:plugin/types@1.0.0": crate::bindings::types,
            "heddle:plugin/ranks@1.0.0": crate::bindings::ranks,
            "heddle:plugin/order@1.0.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_order",
    });
}

pub mod placement {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-placement; world placement { export heddle:plugin/placement@1.0.0; }",
        world: "heddle:sdk-placement/placement",
        with: { "heddle:plugin/types@1.0.0": crate::bindings::types, "heddle:plugin/placement@1.0.0": generate },
        additional_derives: [PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_placement",
    });
}

pub mod health {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-health; world health { export heddle:plugin/health@1.0.0; }",
        world: "heddle:sdk-health/health",
        with: { "heddle:plugin/types@1.0.0": crate::bindings::types, "heddle:plugin/health@1.0.0": generate },
        additional_derives: [PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_health",
    });
}

pub mod executor {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-executor; world executor { export heddle:plugin/executor@1.0.0; }",
        world: "heddle:sdk-executor/executor",
        with: { "heddle:plugin/plans@1.0.0": crate::bindings::plans, "heddle:plugin/executor@1.0.0": generate },
        additional_derives: [PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_executor",
    });
}

pub mod fit {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-fit; world fit { export heddle:plugin/fit@1.0.0; }",
        world: "heddle:sdk-fit/fit",
        with: {
            "heddle:plugin/types@1.0.0": crate::bindings::types,
            "heddle:plugin/facts@1.0.0": crate::bindings::facts,
            "heddle:plugin/fits@1.0.0": crate::bindings::fits,
            "heddle:plugin/fit@1.0.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_fit",
    });
}

pub mod victim {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-victim; world victim { export heddle:plugin/victim@1.0.0; }",
        world: "heddle:sdk-victim/victim",
        with: {
            "heddle:plugin/types@1.0.0": crate::bindings::types,
            "heddle:plugin/facts@1.0.0": crate::bindings::facts,
            "heddle:plugin/victims@1.0.0": crate::bindings::victims,
            "heddle:plugin/victim@1.0.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_victim",
    });
}

pub mod admission {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-admission; world admission { export heddle:plugin/admission@1.0.0; }",
        world: "heddle:sdk-admission/admission",
        with: {
            "heddle:plugin/types@1.0.0": crate::bindings::types,
            "heddle:plugin/facts@1.0.0": crate::bindings::facts,
            "heddle:plugin/reviews@1.0.0": crate::bindings::reviews,
            "heddle:plugin/admission@1.0.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_admission",
    });
}

pub mod launch {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heddle:sdk-launch; world launch { export heddle:plugin/launch@1.0.0; }",
        world: "heddle:sdk-launch/launch",
        with: {
            "heddle:plugin/types@1.0.0": crate::bindings::types,
            "heddle:plugin/facts@1.0.0": crate::bindings::facts,
            "heddle:plugin/launches@1.0.0": crate::bindings::launches,
            "heddle:plugin/launch@1.0.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_launch",
    });
}
