//! Reads the forms of `minResources` and its like: `4096 mb, 4 vcores`, `50%`, `25% cpu, 50% memory` and
//! `memory-mb=4096, vcores=25%, yarn.io/gpu=1`.

use heddle_plugin_sdk::scheduler::{ResourceType, Resources};

/// Far more than any cluster has, and small enough to add up.
const NO_LIMIT: i64 = i64::MAX / 4;

#[derive(Clone, Copy, PartialEq)]
enum Amount {
    Fixed(i64),
    /// Of the cluster's.
    Fraction(f64),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Amounts([Amount; Resources::MAX_TYPES]);

impl Amounts {
    pub const NONE: Amounts = Amounts([Amount::Fixed(0); Resources::MAX_TYPES]);
    pub const UNLIMITED: Amounts = Amounts([Amount::Fixed(NO_LIMIT); Resources::MAX_TYPES]);

    /// A resource that `text` leaves out is as in `self`.
    pub fn with(mut self, text: &str, types: &[ResourceType]) -> Result<Amounts, String> {
        let unreadable = || format!("{text:?} is not of a form such as `4096 mb, 4 vcores`, `50%` or `memory-mb=4096`");
        if text.contains('=') {
            for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
                let (name, value) = pair.split_once('=').ok_or_else(unreadable)?;
                let kind = types.iter().position(|kind| kind.name == name.trim());
                self.0[kind.ok_or_else(|| format!("no resource is named {:?}", name.trim()))?] = amount(value)?;
            }
            return Ok(self);
        }
        if text.ends_with('%') && !text.contains(char::is_alphabetic) {
            return Ok(Amounts([amount(text)?; Resources::MAX_TYPES]));
        }
        // As in YARN, each is the number before its word, whatever lies between the two.
        let lower = text.to_ascii_lowercase();
        for (kind, word) in
            if text.contains('%') { ["memory", "cpu"] } else { ["mb", "vcores"] }.into_iter().enumerate()
        {
            let before = lower[..lower.find(word).ok_or_else(unreadable)?].trim_end();
            let digits =
                before.trim_end_matches(['%', ' ']).trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
            self.0[kind] = amount(&before[digits.len()..]).map_err(|_| unreadable())?;
        }
        Ok(self)
    }

    pub fn of(&self, total: &Resources) -> Resources {
        let amounts: [i64; Resources::MAX_TYPES] = std::array::from_fn(|kind| match self.0[kind] {
            Amount::Fixed(amount) => amount,
            Amount::Fraction(fraction) => (total[kind] as f64 * fraction + 1e-6) as i64,
        });
        Resources::from(&amounts[..])
    }

    pub fn has_fractions(&self) -> bool {
        self.0.iter().any(|amount| matches!(amount, Amount::Fraction(_)))
    }
}

fn amount(text: &str) -> Result<Amount, String> {
    let (text, percent) = (text.trim(), text.trim().strip_suffix('%'));
    match (number(percent.unwrap_or(text).trim())?, percent) {
        (value @ 0.0..=100.0, Some(_)) => Ok(Amount::Fraction(value / 100.0)),
        (value @ 0.0.., None) => Ok(Amount::Fixed((value as i64).min(NO_LIMIT))),
        _ => Err(format!("{text} is below zero, or above 100%")),
    }
}

/// A number as Java reads one, which may end in `f` or `d`.
pub fn number(text: &str) -> Result<f64, String> {
    let value = text.trim_end_matches(['f', 'F', 'd', 'D']).parse::<f64>();
    value.ok().filter(|value| value.is_finite()).ok_or_else(|| format!("{text:?} is not a number"))
}

#[cfg(test)]
mod tests {
    use heddle_plugin_sdk::scheduler::resource_types;

    use super::*;

    #[test]
    fn each_form_is_read_as_yarn_reads_it() {
        let read = |text| Amounts::NONE.with(text, &resource_types()).map(|it| it.of(&Resources::new(1000, 10)));
        for (text, memory_mb, vcores) in [
            ("10000 mb,0vcores", 10_000, 0),
            ("4 VCores 512.5 MB", 512, 4),
            ("70%", 700, 7),
            ("20.0% cpu, 50 % memory", 500, 2),
            ("vcores = 30%, memory-mb=64", 64, 3),
            ("vcores=2", 0, 2),
        ] {
            assert_eq!(read(text), Ok(Resources::new(memory_mb, vcores)), "{text}");
        }
        for text in ["4096 mb", "4 gb, 2 vcores", "-1 mb, 1 vcores", "120%", "gpus=1", "mb, vcores", "vcores=x"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
