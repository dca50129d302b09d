//! Reads the forms of `capacity` and `maximum-capacity`: `12.5`, `2w`, `[memory=4Gi,vcores=4]` and `[memory=50%,…]`.

use heddle_plugin_sdk::scheduler::{ResourceType, Resources};

use super::source::number;

/// A queue's part of one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// Of the parent's, from 0 to 1.
    Fraction(f64),
    Weight(f64),
    Absolute(f64),
}

/// How a value was written. In the legacy mode, siblings must agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Percent,
    Weight,
    Absolute,
    /// A vector with a percentage or a weight in it.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amounts {
    pub form: Form,
    pub each: [Amount; Resources::MAX_TYPES],
}

impl Amounts {
    pub const NONE: Amounts = Amounts::uniform(Form::Percent, Amount::Fraction(0.0));
    pub const ALL: Amounts = Amounts::uniform(Form::Percent, Amount::Fraction(1.0));
    pub const ONE_WEIGHT: Amounts = Amounts::uniform(Form::Weight, Amount::Weight(1.0));

    const fn uniform(form: Form, amount: Amount) -> Self {
        Amounts { form, each: [amount; Resources::MAX_TYPES] }
    }

    /// A resource that a vector leaves out gets `absent`. Names that the cluster lacks are added to `unknown`.
    pub fn parse(
        text: &str,
        absent: Amount,
        types: &[ResourceType],
        unknown: &mut Vec<String>,
    ) -> Result<Self, String> {
        let Some(vector) = text.strip_prefix('[') else {
            return match text.strip_suffix('w') {
                Some(digits) => Ok(Amounts::uniform(Form::Weight, weight(digits)?)),
                None if text.ends_with('%') => Err(format!("{text:?} is not a number; leave out the percent sign")),
                None => Ok(Amounts::uniform(Form::Percent, percent(text)?)),
            };
        };
        let vector = vector.strip_suffix(']').ok_or_else(|| format!("{text:?} lacks its closing bracket"))?;
        let mut amounts = Amounts::uniform(Form::Absolute, absent);
        for (name, value) in pairs(vector)? {
            let Some(kind) = kind_of(name, types) else {
                unknown.push(name.into());
                continue;
            };
            amounts.each[kind] = match (value.strip_suffix('%'), value.strip_suffix('w')) {
                (Some(digits), _) => percent(digits)?,
                (_, Some(digits)) => weight(digits)?,
                _ => Amount::Absolute(quantity(value, &types[kind].unit)?),
            };
            if !matches!(amounts.each[kind], Amount::Absolute(_)) {
                amounts.form = Form::Mixed;
            }
        }
        Ok(amounts)
    }

    /// The percentage as a fraction, or 0 for another form.
    pub fn fraction(&self) -> f64 {
        match (self.form, self.each[0]) {
            (Form::Percent, Amount::Fraction(fraction)) => fraction,
            _ => 0.0,
        }
    }

    pub fn absolute(&self, kind: usize) -> Option<f64> {
        match self.each[kind] {
            Amount::Absolute(amount) => Some(amount),
            _ => None,
        }
    }
}

fn percent(text: &str) -> Result<Amount, String> {
    match number(text.trim())? {
        percent @ 0.0..=100.0 => Ok(Amount::Fraction(percent / 100.0)),
        percent => Err(format!("{percent} is not a percentage from 0 to 100")),
    }
}

fn weight(text: &str) -> Result<Amount, String> {
    match number(text.trim())? {
        weight @ 0.0..=10_000.0 => Ok(Amount::Weight(weight)),
        weight => Err(format!("{weight} is not a weight from 0 to 10000")),
    }
}

/// The items of `memory=1024, vcores=2`.
pub fn pairs(text: &str) -> Result<Vec<(&str, &str)>, String> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    items
        .map(|item| item.split_once('=').ok_or_else(|| format!("{item:?} is not RESOURCE=AMOUNT")))
        .map(|pair| pair.map(|(name, value)| (name.trim(), value.trim())))
        .collect()
}

pub fn kind_of(name: &str, types: &[ResourceType]) -> Option<usize> {
    if name == "memory" { Some(0) } else { types.iter().position(|kind| kind.name == name) }
}

/// An amount with an optional unit, converted to `unit`.
pub fn quantity(text: &str, unit: &str) -> Result<f64, String> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let amount = digits.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    let amount = amount.ok_or_else(|| format!("{text:?} is not an amount"))?;
    match &text[digits.len()..] {
        "" => Ok(amount.floor()),
        given => Ok((amount * scale(given)? / scale(unit)?).floor()),
    }
}

fn scale(unit: &str) -> Result<f64, String> {
    let decimal = ["p", "n", "u", "m", "", "k", "M", "G", "T", "P"].iter().position(|known| *known == unit);
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi"].iter().position(|known| *known == unit);
    (decimal.map(|step| 1000_f64.powi(step as i32 - 4)).or(binary.map(|step| 1024_f64.powi(step as i32 + 1))))
        .ok_or_else(|| format!("{unit:?} is not a unit; use one such as Mi, Gi or G"))
}
