//! What [`export!`](crate::export!) expands to: the one instance, and the `plugin` interface around it.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use crate::bindings::common::exports::heddle::plugin::plugin::{Configured, Guest, Manifest};
use crate::bindings::types::Setting;
use crate::{Invalid, Plugin, Settings};

/// The version of the WIT package in `wit/`.
const ABI: &str = "1.0.0";

/// Makes a type the plugin that this crate builds. The first word is its kind: `scheduler`, `order`, `placement`,
/// `fit`, `victim`, `admission`, `health`, `executor` or `launch`.
#[macro_export]
macro_rules! export {
    (scheduler $plugin:ty) => { $crate::export!(@ scheduler export_scheduler $plugin); };
    (order $plugin:ty) => { $crate::export!(@ order export_order $plugin); };
    (placement $plugin:ty) => { $crate::export!(@ placement export_placement $plugin); };
    (health $plugin:ty) => { $crate::export!(@ health export_health $plugin); };
    (executor $plugin:ty) => { $crate::export!(@ executor export_executor $plugin); };
    (fit $plugin:ty) => { $crate::export!(@ fit export_fit $plugin); };
    (victim $plugin:ty) => { $crate::export!(@ victim export_victim $plugin); };
    (admission $plugin:ty) => { $crate::export!(@ admission export_admission $plugin); };
    (launch $plugin:ty) => { $crate::export!(@ launch export_launch $plugin); };
    (@ $kind:ident $glue:ident $plugin:ty) => {
        #[allow(unsafe_code, dead_code)]
        const _: () = {
            struct Entry;
            impl $crate::export::Entry for Entry {
                type Plugin = $plugin;
                const VERSION: &str = env!("CARGO_PKG_VERSION");
                fn start(settings: &mut $crate::Settings) -> Result<Box<dyn ::std::any::Any>, $crate::Invalid> {
                    $crate::$kind::start::<$plugin>(settings)
                }
            }
            type Exported = $crate::export::Exported<Entry>;
            #[cfg(target_family = "wasm")]
            $crate::bindings::common::export_common!(Exported with_types_in $crate::bindings::common);
            #[cfg(target_family = "wasm")]
            $crate::bindings::$kind::$glue!(Exported with_types_in $crate::bindings::$kind);
        };
    };
}

pub trait Entry {
    type Plugin: Plugin;
    const VERSION: &str;
    fn start(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid>;
}

pub struct Exported<E>(PhantomData<E>);

thread_local! {
    static INSTANCE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub(crate) fn with_instance<T: 'static, R>(call: impl FnOnce(&mut T) -> R) -> R {
    INSTANCE.with_borrow_mut(|instance| {
        call(instance.as_mut().and_then(|any| any.downcast_mut()).expect("the host calls `configure` first"))
    })
}

impl<E: Entry> Guest for Exported<E> {
    fn describe() -> Manifest {
        // A panic becomes a bare trap, so its message has to leave first.
        std::panic::set_hook(Box::new(|panic| crate::log::error(panic)));
        Manifest {
            version: E::VERSION.into(),
            abi: ABI.into(),
            summary: E::Plugin::SUMMARY.into(),
            hadoop_prefixes: E::Plugin::HADOOP_PREFIXES.iter().map(|&prefix| prefix.into()).collect(),
        }
    }

    fn configure(settings: Vec<Setting>) -> Configured {
        let mut settings = Settings::new(settings.into_iter().map(|setting| (setting.key, setting.value)));
        match E::start(&mut settings) {
            Ok(instance) => INSTANCE.set(Some(instance)),
            Err(invalid) => settings.refuse(invalid),
        }
        settings.into_configured()
    }
}
