//! Owns the figures of one scrape, and their way into Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use heddle_proto::v1::Resources;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// A longer value is cut. Series that then have the same labels are added up.
const MAX_LABEL_CHARS: usize = 256;

type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Debug, Default)]
pub struct Sheet(BTreeMap<&'static str, Family>);

#[derive(Debug)]
pub struct Family {
    help: &'static str,
    is_counter: bool,
    series: BTreeMap<Vec<(&'static str, String)>, f64>,
}

impl Sheet {
    pub fn gauge(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.0.entry(name).or_insert(Family { help, is_counter: false, series: BTreeMap::new() })
    }

    /// It is served with `_total` after `name`.
    pub fn counter(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.0.entry(name).or_insert(Family { help, is_counter: true, series: BTreeMap::new() })
    }

    pub(super) fn into_text(self) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

impl Family {
    /// For a metric with no labels.
    pub fn set(&mut self, value: impl Into<f64>) {
        self.add(&[], value);
    }

    pub fn add(&mut self, labels: Labels, value: impl Into<f64>) {
        let labels = labels.iter().map(|&(name, text)| (name, label_value(text))).collect();
        *self.series.entry(labels).or_default() += value.into();
    }

    /// A series for memory in bytes, one for vcores, and one for each of `others`, told apart by the label `resource`.
    pub fn add_resources(&mut self, labels: Labels, amounts: Option<&Resources>, others: &[&str]) {
        let nothing = Resources::default();
        let amounts = amounts.unwrap_or(&nothing);
        let others = others.iter().map(|&name| (name, amounts.others.get(name).copied().unwrap_or(0) as f64));
        let usual = [("memory", amounts.memory_mb as f64 * f64::from(1 << 20)), ("vcores", amounts.vcores as f64)];
        for (name, amount) in usual.into_iter().chain(others) {
            self.add(&[labels, &[("resource", name)]].concat(), amount);
        }
    }
}

/// The format escapes only quotes, backslashes and line feeds. The other control characters would reach a terminal.
fn label_value(text: &str) -> String {
    let mut value = String::new();
    for c in text.chars().take(MAX_LABEL_CHARS) {
        if c.is_control() { value.extend(c.escape_default()) } else { value.push(c) }
    }
    value
}

impl Collector for Sheet {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Family { help, is_counter, series }) in &self.0 {
            let kind = if *is_counter { MetricType::Counter } else { MetricType::Gauge };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, &value) in series {
                let one = family.encode_family(labels)?;
                if *is_counter { ConstCounter::new(value).encode(one)? } else { ConstGauge::new(value).encode(one)? }
            }
        }
        Ok(())
    }
}

impl IntoResponse for Sheet {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], self.into_text()).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_label_can_forge_a_line_reach_a_terminal_or_repeat_a_series() {
        let (mut sheet, long) = (Sheet::default(), "q".repeat(MAX_LABEL_CHARS));
        for name in ["\"} 1\nup{a=\"\\\x1b[2J", &format!("{long}1"), &format!("{long}2")] {
            sheet.gauge("size", "How large.").add(&[("queue", name)], 1);
        }
        let text = sheet.into_text();
        let series = Vec::from_iter(text.lines().filter(|line| !line.starts_with('#')));
        let [odd, cut] = series[..] else { panic!("{text}") };
        assert_eq!(odd.rsplit_once(' ').unwrap().0, r#"size{queue="\"} 1\\nup{a=\"\\\\u{1b}[2J"}"#);
        assert!(cut.starts_with(&format!("size{{queue=\"{long}\"}} 2")), "{cut}");
    }
}
