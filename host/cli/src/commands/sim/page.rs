//! The report of `heddle sim run`: one HTML file, with no script and nothing loaded from elsewhere.

use heddle_sim::replay::{Outcome, Sample, Summary};

use super::compare::{BY_QUEUE, OVERALL, by_queue, overall};
use super::span;

type Outcomes = [(String, Outcome)];

/// These can be told apart with any colour blindness, on light and on dark.
const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];

/// The plots' own units.
const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 180.0;
const BAR: f64 = 16.0;
const LABELS: f64 = 200.0;

/// Those with the most jobs are plotted. The table has them all.
const MAX_PLOTTED_QUEUES: usize = 20;

const STYLE: &str = ":root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:860px;margin:2em auto;padding:0 1em}\
    table{border-collapse:collapse;font-variant-numeric:tabular-nums}td,th{padding:.2em .9em .2em 0;text-align:left}\
    th{font-size:.8em;border-bottom:1px solid #888}svg{width:100%;font-size:12px;fill:currentColor}\
    i{display:inline-block;width:.8em;height:.8em;margin:0 .4em}";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn colour(variant: usize) -> &'static str {
    COLOURS[variant % COLOURS.len()]
}

fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| format!("<tr>{}", row.map(|cell| format!("<td>{}", escape(&cell))).concat()));
    format!(
        "<table><tr>{}{}</table>",
        headings.map(|heading| format!("<th>{heading}")).concat(),
        String::from_iter(rows)
    )
}

fn figure(title: &str, outcomes: &Outcomes, view: &str, shapes: &str) -> String {
    let legend = outcomes
        .iter()
        .enumerate()
        .map(|(index, (name, _))| format!(r#"<i style="background:{}"></i>{} "#, colour(index), escape(name)));
    format!(
        r#"<h2>{title}</h2><p>{}</p><svg role="img" aria-label="{title}" viewBox="{view}">{shapes}</svg>"#,
        String::from_iter(legend)
    )
}

fn over_time(title: &str, outcomes: &Outcomes, least_top: f64, value: fn(&Sample) -> f64) -> String {
    let longest = outcomes.iter().map(|(_, it)| it.span).max().unwrap_or(0).max(1);
    let top = outcomes.iter().flat_map(|(_, it)| &it.samples).map(value).fold(least_top, f64::max);
    let mut shapes = String::new();
    for quarter in 0..=4 {
        let (part, time) = (f64::from(quarter) / 4.0, span(longest * quarter as u64 / 4));
        let (x, y) = (WIDTH * part, HEIGHT * (1.0 - part));
        shapes += &format!(
            r##"<path d="M0 {y}H{WIDTH}" stroke="#8884"/><text x="-8" y="{y}" dy="4" text-anchor="end">{:.0}</text>"##,
            top * part
        );
        shapes += &format!(r#"<text x="{x}" y="{HEIGHT}" dy="18" text-anchor="middle">{time}</text>"#);
    }
    for (index, (_, outcome)) in outcomes.iter().enumerate() {
        let point = |(at, sample): (usize, &Sample)| {
            let time = ((at as f64 + 0.5) * outcome.sample_span as f64).min(outcome.span as f64);
            format!("{:.1},{:.1} ", time / longest as f64 * WIDTH, HEIGHT * (1.0 - value(sample) / top))
        };
        let points = String::from_iter(outcome.samples.iter().enumerate().map(point));
        shapes +=
            &format!(r#"<polyline points="{points}" fill="none" stroke="{}" stroke-width="1.5"/>"#, colour(index));
    }
    figure(title, outcomes, &format!("-60 -10 {} {}", WIDTH + 90.0, HEIGHT + 36.0), &shapes)
}

fn bars(title: &str, outcomes: &Outcomes, value: fn(&Summary) -> u64) -> String {
    let mut busiest = Vec::from_iter(outcomes.iter().flat_map(|(_, it)| &it.queues));
    busiest.sort_by_key(|(path, summary)| (std::cmp::Reverse(summary.jobs), *path));
    let mut paths = std::collections::BTreeSet::new();
    busiest.retain(|(path, _)| paths.contains(path) || (paths.len() < MAX_PLOTTED_QUEUES && paths.insert(*path)));
    let longest = busiest.iter().map(|(_, summary)| value(summary)).max().unwrap_or(0).max(1);
    let (mut shapes, mut y) = (String::new(), 0.0);
    for path in paths {
        shapes +=
            &format!(r#"<text x="-8" y="{y}" dy="12" text-anchor="end">{}</text>"#, escape(&format!("{path:.30}")));
        for (index, (_, outcome)) in outcomes.iter().enumerate() {
            if let Some(ms) = outcome.queues.get(path).map(value) {
                let width = ms as f64 / longest as f64 * (WIDTH - LABELS);
                shapes +=
                    &format!(r#"<rect y="{y}" width="{width:.1}" height="{}" fill="{}"/>"#, BAR - 2.0, colour(index));
                shapes += &format!(r#"<text x="{width:.1}" dx="6" y="{y}" dy="12">{}</text>"#, span(ms));
            }
            y += BAR;
        }
        y += BAR / 2.0;
    }
    figure(title, outcomes, &format!("-{LABELS} 0 {} {y}", WIDTH + 90.0), &shapes)
}

pub fn render(outcomes: &Outcomes) -> String {
    let problems = outcomes.iter().flat_map(|(name, outcome)| {
        outcome
            .problems
            .iter()
            .map(move |(cause, count)| format!("<p>{}: {count} failed: {}</p>", escape(name), escape(cause)))
    });
    [
        format!(r#"<!doctype html><html lang="en"><meta charset="utf-8"><title>Heddle simulation</title><style>{STYLE}</style>"#),
        "<h1>Heddle simulation</h1>".into(),
        table(OVERALL, overall(outcomes)),
        problems.collect(),
        over_time("Memory in use, in percent", outcomes, 100.0, |sample| 100.0 * sample.utilization),
        over_time("Containers that wait", outcomes, 4.0, |sample| sample.pending_containers),
        bars("Mean wait for a job's first task", outcomes, |summary| summary.wait.mean),
        bars("Mean time to completion", outcomes, |summary| summary.completion.mean),
        "<h2>Queues</h2>".into(),
        table(BY_QUEUE, by_queue(outcomes)),
    ]
    .join("\n")
}
