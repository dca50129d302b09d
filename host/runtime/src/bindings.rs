//! Generated from the WIT. The imports and the `plugin` export are made once, and each kind adds its own export.

wasmtime::component::bindgen!({
    path: "../../plugin-sdk/wit",
    inline: "
        package heddle:runtime;
        world common {
            import heddle:plugin/host@1.0.0;
            import heddle:plugin/cluster@1.0.0;
            import heddle:plugin/changes@1.0.0;
            import heddle:plugin/proposals@1.0.0;
            import heddle:plugin/ranking@1.0.0;
            import heddle:plugin/subject@1.0.0;
            import heddle:plugin/queue-tree@1.0.0;
            import heddle:plugin/probes@1.0.0;
            import heddle:plugin/plans@1.0.0;
            import heddle:plugin/site@1.0.0;
            import heddle:plugin/facts@1.0.0;
            import heddle:plugin/fits@1.0.0;
            import heddle:plugin/verdicts@1.0.0;
            import heddle:plugin/victims@1.0.0;
            import heddle:plugin/reviews@1.0.0;
            import heddle:plugin/launches@1.0.0;
            export heddle:plugin/plugin@1.0.0;
        }",
    imports: { default: trappable },
    // Saved faults hold these types, since the contract never changes one.
    additional_derives: [serde::Serialize, serde::Deserialize],
});

pub use exports::heddle::plugin::plugin;
pub use heddle::plugin::*;

macro_rules! kinds {
    ($($kind:ident $world:literal,)*) => {$(
        pub mod $kind {
            wasmtime::component::bindgen!({
                path: "../../plugin-sdk/wit",
                world: $world,
                imports: { default: trappable },
                with: { "heddle:plugin": crate::bindings::heddle::plugin },
            });
            #[allow(unused_imports)]
            pub use exports::heddle::plugin::$kind::*;
        }
    )*};
}

kinds! {
    scheduler "scheduler-plugin",
    planner "planning-scheduler-plugin",
    fitting "fitting-scheduler-plugin",
    order "order-plugin",
    placement "placement-plugin",
    health "health-plugin",
    executor "executor-plugin",
    fit "fit-plugin",
    victim "victim-plugin",
    admission "admission-plugin",
    launch "launch-plugin",
}
