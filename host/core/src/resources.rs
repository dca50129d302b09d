//! Amounts of the cluster's resources: by name as callers give them, and as a vector inside.

use std::array;
use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

use crate::Error;

/// Memory and vcores included.
pub const MAX_RESOURCE_TYPES: usize = 8;

/// The most of one resource on a node or in a container. It leaves room to add up millions of them.
pub const MAX_AMOUNT: i64 = 1 << 40;

/// An amount of each of the cluster's [`ResourceTypes`], in their order: memory in MiB, vcores, and the rest.
///
/// Arithmetic wraps, so that no sum of hostile asks can panic and taking them away again restores the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Resources(pub [i64; MAX_RESOURCE_TYPES]);

impl Resources {
    pub const ZERO: Resources = Resources([0; MAX_RESOURCE_TYPES]);

    pub fn new(memory_mb: i64, vcores: i64) -> Self {
        Resources::from_slice(&[memory_mb, vcores])
    }

    /// What is left off the end is zero.
    pub fn from_slice(amounts: &[i64]) -> Self {
        Resources(array::from_fn(|index| amounts.get(index).copied().unwrap_or(0)))
    }

    /// Without the zeros at the end.
    pub fn as_slice(&self) -> &[i64] {
        &self.0[..self.0.iter().rposition(|&amount| amount != 0).map_or(0, |last| last + 1)]
    }

    pub fn memory_mb(&self) -> i64 {
        self.0[0]
    }

    pub fn vcores(&self) -> i64 {
        self.0[1]
    }

    pub fn fits_in(&self, room: &Resources) -> bool {
        self.0.iter().zip(&room.0).all(|(amount, room)| amount <= room)
    }

    pub fn min(self, other: Resources) -> Resources {
        self.zip(other, i64::min)
    }

    pub fn at_least_zero(self) -> Resources {
        self.zip(Resources::ZERO, i64::max)
    }

    fn zip(self, other: Resources, join: impl Fn(i64, i64) -> i64) -> Resources {
        Resources(array::from_fn(|index| join(self.0[index], other.0[index])))
    }
}

impl Add for Resources {
    type Output = Resources;

    fn add(self, other: Resources) -> Resources {
        self.zip(other, i64::wrapping_add)
    }
}

impl Sub for Resources {
    type Output = Resources;

    fn sub(self, other: Resources) -> Resources {
        self.zip(other, i64::wrapping_sub)
    }
}

impl Mul<i64> for Resources {
    type Output = Resources;

    fn mul(self, times: i64) -> Resources {
        Resources(self.0.map(|amount| amount.wrapping_mul(times)))
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Resources) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Resources) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Resources>>(parts: I) -> Resources {
        parts.fold(Resources::ZERO, Add::add)
    }
}

/// Resources by name, not yet checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Amounts {
    pub memory_mb: i64,
    pub vcores: i64,
    pub others: BTreeMap<String, i64>,
}

impl Amounts {
    pub fn new(memory_mb: i64, vcores: i64) -> Self {
        Amounts { memory_mb, vcores, others: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ResourceType {
    pub name: String,
    pub unit: String,
    /// The least and the most that one container gets.
    pub minimum: i64,
    pub maximum: i64,
}

/// Memory, vcores, and then at most six more.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ResourceTypes(pub Vec<ResourceType>);

impl Default for ResourceTypes {
    fn default() -> Self {
        ResourceTypes(vec![
            ResourceType { name: "memory-mb".into(), unit: "Mi".into(), minimum: 1024, maximum: 8192 },
            ResourceType { name: "vcores".into(), unit: String::new(), minimum: 1, maximum: 4 },
        ])
    }
}

impl ResourceTypes {
    pub fn minimum(&self) -> Resources {
        Resources(array::from_fn(|index| self.0.get(index).map_or(0, |kind| kind.minimum)))
    }

    pub fn maximum(&self) -> Resources {
        Resources(array::from_fn(|index| self.0.get(index).map_or(0, |kind| kind.maximum)))
    }

    pub fn knows(&self, name: &str) -> bool {
        self.0.iter().skip(2).any(|kind| kind.name == name)
    }

    /// Leaves out the other resources of which there is none.
    pub fn name(&self, resources: &Resources) -> Amounts {
        let others = self.0.iter().zip(resources.0).skip(2).filter(|&(_, amount)| amount != 0);
        Amounts {
            others: others.map(|(kind, amount)| (kind.name.clone(), amount)).collect(),
            ..Amounts::new(resources.memory_mb(), resources.vcores())
        }
    }

    /// As YARN writes it: `<memory:1024, vCores:1>`.
    pub fn show(&self, resources: &Resources) -> String {
        let Amounts { memory_mb, vcores, others } = self.name(resources);
        let others: String = others.iter().map(|(name, amount)| format!(", {name}: {amount}")).collect();
        format!("<memory:{memory_mb}, vCores:{vcores}{others}>")
    }

    /// Puts `amounts` over `base`. Memory and vcores must be above zero, and nothing may be below it.
    pub(crate) fn resolve(&self, amounts: &Amounts, base: Resources) -> Result<Resources, Error> {
        let mut resources = base;
        resources.0[..2].copy_from_slice(&[amounts.memory_mb, amounts.vcores]);
        for (name, &amount) in &amounts.others {
            let position = self.0.iter().skip(2).position(|kind| kind.name == *name).ok_or_else(|| {
                let known: Vec<_> = self.0.iter().map(|kind| kind.name.as_str()).collect();
                let known = known.join(", ");
                Error::InvalidResource(format!("no further resource is named {name:?}; this cluster has {known}"))
            })?;
            resources.0[2 + position] = amount;
        }
        for (index, (kind, amount)) in self.0.iter().zip(resources.0).enumerate() {
            let least = i64::from(index < 2);
            if !(least..=MAX_AMOUNT).contains(&amount) {
                let name = &kind.name;
                return Err(Error::InvalidResource(format!(
                    "{name} must be from {least} to {MAX_AMOUNT}, not {amount}"
                )));
            }
        }
        Ok(resources)
    }

    /// The size of a container that is asked for as `amounts`, where the largest is `maximum`.
    pub(crate) fn container_size(&self, amounts: &Amounts, maximum: &Resources) -> Result<Resources, Error> {
        let mut size = self.resolve(amounts, Resources::ZERO)?;
        for (index, kind) in self.0.iter().enumerate() {
            let (name, asked, most) = (&kind.name, size.0[index], maximum.0[index]);
            if asked > most {
                let limit = match index {
                    _ if most < kind.maximum => "the queue's maximum allocation".into(),
                    0 => "yarn.scheduler.maximum-allocation-mb".into(),
                    1 => "yarn.scheduler.maximum-allocation-vcores".into(),
                    _ => format!("yarn.resource-types.{name}.maximum-allocation"),
                };
                return Err(Error::InvalidResource(format!(
                    "{asked} {name} is above the maximum allocation of {most}; ask for less, or raise {limit}"
                )));
            }
            let step = if index < 2 { kind.minimum.max(1) } else { 1 };
            size.0[index] = ((asked.max(kind.minimum) + step - 1) / step * step).min(most);
        }
        Ok(size)
    }
}
