//! A launch plugin that adjusts a plan as its settings say. With none, it changes nothing.

use fault::{Fault, flag, list, text};
use heddle_plugin_sdk::launch::{Adjustment, Container, Launch};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time, site};

pub struct Scripted {
    fault: Fault,
    only_user: Option<String>,
    spare_masters: bool,
    fail: Option<String>,
    /// Each is `NAME=VALUE`.
    set_env: Vec<String>,
    data: Option<String>,
    others: Vec<Adjustment>,
}

impl Plugin for Scripted {
    const SUMMARY: &str = "Adjusts launches as its settings say";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let mut others: Vec<_> = list(settings, "unset-env").into_iter().map(Adjustment::UnsetEnv).collect();
        let mut grants = Vec::new();
        if let Some(words) = settings.text("wrap") {
            grants.extend(words.split_whitespace().next().map(|program| format!("wrap:{program}")));
            others.push(Adjustment::wrap(words.split_whitespace()));
        }
        if let Some(mount) = settings.text("mount") {
            let (paths, writable) = mount.strip_suffix(":rw").map_or((mount, false), |paths| (paths, true));
            let (source, target) = paths.split_once(':').ok_or(Invalid::new("mount", "it is not SOURCE:TARGET"))?;
            grants.push(format!("mount-{}:{source}", if writable { "rw" } else { "ro" }));
            others.push(Adjustment::Mount { source: source.into(), target: target.into(), writable });
        }
        if !flag(settings, "undeclared") {
            grants.into_iter().for_each(|grant| settings.need(grant));
        }
        Ok(Scripted {
            fault: Fault::read(settings),
            only_user: text(settings, "only-user"),
            spare_masters: flag(settings, "spare-masters"),
            fail: text(settings, "fail"),
            set_env: list(settings, "set-env"),
            data: text(settings, "data"),
            others,
        })
    }
}

fn fill_in(value: &str, now: Time, container: &Container) -> String {
    let facts = [
        ("{vcores}".into(), container.size.vcores.to_string()),
        ("{memory-mb}".into(), container.size.memory_mb.to_string()),
        ("{user}".into(), container.user.clone()),
        ("{executor}".into(), container.executor.clone()),
        ("{hour}".into(), site::to_local(now).hour.to_string()),
    ];
    let variables = container.env.iter().map(|it| (format!("{{${}}}", it.name), it.value.clone()));
    facts
        .into_iter()
        .chain(variables)
        .fold(value.into(), |value, (name, fact): (String, _)| value.replace(&name, &fact))
}

impl Launch for Scripted {
    fn adjust(&mut self, now: Time, container: &Container) -> Result<Vec<Adjustment>, String> {
        let is_spared = self.spare_masters && container.master;
        if is_spared || self.only_user.as_ref().is_some_and(|user| *user != container.user) {
            return Ok(Vec::new());
        }
        self.fault.strike();
        self.fault.huge().or(self.fail.clone()).map_or(Ok(()), Err)?;
        let pairs = self.set_env.iter().filter_map(|pair| pair.split_once('='));
        let variables = pairs.map(|(name, value)| Adjustment::set_env(name, fill_in(value, now, container)));
        let data = self.data.as_deref().and_then(site::data).map(|text| Adjustment::set_env("DATA", text.trim()));
        Ok(variables.chain(data).chain(self.others.clone()).collect())
    }
}

heddle_plugin_sdk::export!(launch Scripted);
