//! The time and the zone of a test.

use heddle_core::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

/// The time in a test that names none: 14 November 2023, as in the simulator.
pub const NOW: Time = 1_700_000_000_000;
pub const UTC: &str = "UTC";

pub struct Clock {
    pub now: Time,
    zone: TimeZone,
}

impl Clock {
    /// `now` is a date and a time, which are in `zone` unless they have an offset.
    pub fn new(now: Option<&toml::Value>, zone: &str) -> Result<Clock, String> {
        let zone = match zone {
            UTC => TimeZone::UTC,
            name => TimeZone::get(name)
                .map_err(|_| format!("zone: this machine knows no zone {name:?}; a name looks like Europe/Paris"))?,
        };
        let text = match now {
            None => return Ok(Clock { now: NOW, zone }),
            Some(toml::Value::String(text)) => text.clone(),
            Some(toml::Value::Datetime(moment)) => moment.to_string(),
            Some(other) => return Err(format!("now: {other} is not a time such as 2027-01-04T18:30:00")),
        };
        let moment = text.parse::<Timestamp>().or_else(|_| zone.to_timestamp(text.parse::<civil::DateTime>()?));
        let now = moment.ok().and_then(|moment| Time::try_from(moment.as_millisecond()).ok());
        let now = now.ok_or_else(|| format!("now: {text} is not a time since 1970, such as 2027-01-04T18:30:00"))?;
        Ok(Clock { now, zone })
    }

    pub fn utc() -> Clock {
        Clock { now: NOW, zone: TimeZone::UTC }
    }

    /// On the zone's clocks, in the form that `now` takes.
    pub fn show(&self, time: Time) -> String {
        let moment = i64::try_from(time).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
        moment.map_or_else(|| format!("{time} ms after 1970"), |moment| self.zone.to_datetime(moment).to_string())
    }
}
