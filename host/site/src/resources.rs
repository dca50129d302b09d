//! The cluster's resource types, and the least and most of each that a container gets.

use heddle_config::{Config, Error, units};
use heddle_core::{MAX_AMOUNT, MAX_RESOURCE_TYPES, ResourceType, ResourceTypes};

const LIST_KEY: &str = "yarn.resource-types";

pub(crate) fn resource_types(config: &Config) -> Result<ResourceTypes, Error> {
    let ResourceTypes(mut types) = ResourceTypes::default();
    for name in config.list(LIST_KEY) {
        if ["memory", "memory-mb", "vcores"].contains(&name.as_str()) {
            return Err(config.error(LIST_KEY, format!("{name} is always there, and cannot be listed")));
        }
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
            return Err(config.error(LIST_KEY, format!("{name:?} is no resource's name; separate names with commas")));
        }
        let key = format!("{LIST_KEY}.{name}.units");
        let unit = config.text(&key).unwrap_or_default().to_owned();
        units::convert("0", &unit).map_err(|cause| config.error(&key, cause))?;
        if types.iter().all(|earlier| earlier.name != name) {
            types.push(ResourceType { name, unit, minimum: 0, maximum: MAX_AMOUNT });
        }
        if types.len() > MAX_RESOURCE_TYPES {
            let most = MAX_RESOURCE_TYPES - 2;
            return Err(config.error(LIST_KEY, format!("there may be at most {most} besides memory and vcores")));
        }
    }
    for (index, kind) in types.iter_mut().enumerate() {
        let suffix = ["mb", "vcores"].get(index).copied();
        let (minimum, _) = bound(config, kind, "minimum", suffix, kind.minimum)?;
        let (maximum, key) = bound(config, kind, "maximum", suffix, kind.maximum)?;
        if maximum < minimum {
            return Err(config.error(&key, format!("the maximum, {maximum}, is below the minimum, {minimum}")));
        }
        (kind.minimum, kind.maximum) = (minimum, maximum);
    }
    Ok(ResourceTypes(types))
}

/// The minimum or maximum allocation, and its key. For memory and vcores, the type's own key overrides the scheduler's.
fn bound(
    config: &Config,
    kind: &ResourceType,
    which: &str,
    suffix: Option<&str>,
    default: i64,
) -> Result<(i64, String), Error> {
    let own = format!("{LIST_KEY}.{}.{which}-allocation", kind.name);
    let schedulers = suffix.map(|suffix| format!("yarn.scheduler.{which}-allocation-{suffix}"));
    let key = match (config.text(&own), schedulers) {
        (None, Some(key)) => key,
        _ => own,
    };
    let Some(text) = config.text(&key) else { return Ok((default, key)) };
    match units::convert(text, &kind.unit).map_err(|cause| config.error(&key, cause))? {
        0 if suffix.is_some() => Err(config.error(&key, "it must be above 0")),
        amount => Ok((amount.min(MAX_AMOUNT), key)),
    }
}
