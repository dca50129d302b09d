//! The report of `heddle sim run`: one HTML file, with no script and nothing loaded from elsewhere.

use heddle_sim::replay::{Sample, Summary};

use super::span;
use super::tables::{BY_PLUGIN, BY_QUEUE, OVERALL, Outcomes, by_plugin, by_queue, overall, remarks};

/// These can be told apart with any colour blindness, on light and on dark.
const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];

/// The plots' own units.
const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 180.0;
const BAR: f64 = 16.0;
/// About as wide as a letter of a label.
const LETTER: f64 = 6.5;
const MAX_LABEL_LETTERS: usize = 30;

/// Those with the most jobs are plotted. The table has them all.
const MAX_PLOTTED_QUEUES: usize = 20;

const STYLE: &str = include_str!("page.css");

/// An axis takes the least of these steps that needs at most [`MAX_STEPS`].
const TIME_STEPS_S: [u64; 14] = [1, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 10_800, 21_600, 86_400];
const MAX_STEPS: u64 = 6;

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
        r#"<section><header><h2>{title}</h2><span>{}</span></header>
        <svg role="img" aria-label="{title}" viewBox="{view}">{shapes}</svg></section>"#,
        String::from_iter(legend)
    )
}

fn over_time(title: &str, outcomes: &Outcomes, least_top: f64, value: fn(&Sample) -> f64) -> String {
    let longest = outcomes.iter().map(|(_, it)| it.span).max().unwrap_or(0).max(1);
    let most = outcomes.iter().flat_map(|(_, it)| &it.samples).map(value).fold(least_top, f64::max).round() as u64;
    let mut steps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let step = steps.find(|step| step * MAX_STEPS >= most).unwrap_or(most);
    let (top, mut shapes) = (most.next_multiple_of(step) as f64, String::new());
    for level in (0..=most.div_ceil(step)).map(|steps| steps * step) {
        let y = HEIGHT * (1.0 - level as f64 / top);
        shapes +=
            &format!(r#"<path d="M0 {y:.1}H{WIDTH}"/><text x="-8" y="{y:.1}" dy="4" text-anchor="end">{level}</text>"#);
    }
    let step_s = TIME_STEPS_S.into_iter().find(|step| step * 1000 * MAX_STEPS >= longest);
    let step_s = step_s.unwrap_or((longest / 1000 / MAX_STEPS).next_multiple_of(86_400));
    let units = [(86_400, "d"), (3600, "h"), (60, "min")];
    let (unit_s, unit) = units.into_iter().find(|(unit_s, _)| step_s >= *unit_s).unwrap_or((1, "s"));
    for time_s in (0..=longest / 1000 / step_s).map(|steps| steps * step_s) {
        let (x, time) = (WIDTH * (time_s * 1000) as f64 / longest as f64, time_s / unit_s);
        shapes += &format!(r#"<text x="{x:.1}" y="{HEIGHT}" dy="18" text-anchor="middle">{time} {unit}</text>"#);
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
    let all = std::collections::BTreeSet::from_iter(outcomes.iter().flat_map(|(_, it)| it.queues.keys())).len();
    let cut =
        if all > paths.len() { format!(", in the {} busiest of {all} queues", paths.len()) } else { String::new() };
    let longest = busiest.iter().map(|(_, summary)| value(summary)).max().unwrap_or(0).max(1);
    let letters = paths.iter().map(|path| path.chars().count()).max().unwrap_or(0).min(MAX_LABEL_LETTERS);
    let labels = 12.0 + letters as f64 * LETTER;
    let (mut shapes, mut y) = (String::new(), 0.0);
    for path in paths {
        shapes += &format!(
            r#"<text x="-8" y="{y}" dy="12" text-anchor="end">{}</text>"#,
            escape(&format!("{path:.MAX_LABEL_LETTERS$}"))
        );
        for (index, (_, outcome)) in outcomes.iter().enumerate() {
            if let Some(ms) = outcome.queues.get(path).map(value) {
                let width = ms as f64 / longest as f64 * (WIDTH + 30.0 - labels);
                shapes += &format!(
                    r#"<rect rx="2" y="{y}" width="{width:.1}" height="{}" fill="{}"/>"#,
                    BAR - 2.0,
                    colour(index)
                );
                shapes += &format!(r#"<text x="{width:.1}" dx="6" y="{y}" dy="12">{}</text>"#, span(ms));
            }
            y += BAR;
        }
        y += BAR / 2.0;
    }
    figure(&format!("{title}{cut}"), outcomes, &format!("-{labels} 0 {} {y}", WIDTH + 90.0), &shapes)
}

pub fn render(outcomes: &Outcomes) -> String {
    let remarks = remarks(outcomes).into_iter().map(|remark| format!("<p>{}</p>", escape(&remark)));
    [
        format!(r#"<!doctype html><html lang="en"><meta charset="utf-8"><style>{STYLE}</style>"#),
        r#"<meta name="viewport" content="width=device-width"><title>Heddle simulation</title>"#.into(),
        "<h1>Heddle simulation</h1>".into(),
        format!("<section>{}{}</section>", table(OVERALL, overall(outcomes)), String::from_iter(remarks)),
        over_time("Memory in use, in percent", outcomes, 100.0, |sample| 100.0 * sample.utilization),
        over_time("Containers that wait", outcomes, 4.0, |sample| sample.pending_containers),
        bars("Mean wait for a job's first task", outcomes, |summary| summary.wait.mean),
        bars("Mean time to completion", outcomes, |summary| summary.completion.mean),
        format!(r#"<section class="named"><h2>Queues</h2>{}</section>"#, table(BY_QUEUE, by_queue(outcomes))),
        format!(r#"<section class="named"><h2>Plugins</h2>{}</section>"#, table(BY_PLUGIN, by_plugin(outcomes))),
    ]
    .join("\n")
}
