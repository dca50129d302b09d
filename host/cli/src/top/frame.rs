//! Owns how `top` looks: from a view and a size to the lines on the screen. No meaning rests on colour alone.

use console::{Style, measure_text_width};
use heddle_client::v1::ClusterInfo;

use super::snapshot::Tab;
use super::view::{Details, View, Window};
use crate::output::columns::{Columns, cut};
use crate::output::terminal::Size;
use crate::output::text::{self, printable};

const BAR_WIDTH: usize = 20;

/// Before each row, so that one can be marked.
const MARGIN: &str = "  ";
const MARK: &str = "> ";

/// What a list or details get at least, at the summary's cost.
const MIN_BODY_HEIGHT: usize = 4;

/// Exactly `size.height` lines, none wider than `size.width`.
pub fn render(address: &str, view: &mut View, size: Size, is_styled: bool) -> Vec<String> {
    let style = Style::new().force_styling(is_styled);
    let mut lines = summary(address, &view.cluster, Some(&style));
    lines.push(String::new());
    lines.truncate(size.height.saturating_sub(MIN_BODY_HEIGHT + 2));
    let height = size.height.saturating_sub(lines.len() + 2);

    let (tabs, footer) = (tabs(view.tab, &style), footer(view, &style));
    let (note, body) = match &mut view.details {
        Some(open) => (String::new(), details(open, Size { height, ..size })),
        None => list(view, Size { height, ..size }, &style),
    };
    lines.push(format!("{tabs}   {note}"));
    lines.extend(body);
    lines.resize(size.height.saturating_sub(1), String::new());
    lines.push(footer);
    lines.iter().map(|line| cut(line.trim_end(), size.width)).collect()
}

/// The cluster as a whole. With no `style` it is plain.
pub fn summary(address: &str, cluster: &ClusterInfo, style: Option<&Style>) -> Vec<String> {
    let plain = Style::new().force_styling(false);
    let style = style.unwrap_or(&plain);
    let totals = cluster.totals.clone().unwrap_or_default();
    let [total, used, pending] = [totals.total, totals.allocated, totals.pending].map(Option::unwrap_or_default);
    let gauge = |name: &str, [used, total, pending]: [i64; 3], show: fn(i64) -> String| {
        let share = if total > 0 { used as f64 / total as f64 } else { 0.0 };
        let filled = ((share * BAR_WIDTH as f64).ceil() as usize).min(BAR_WIDTH);
        let colour = if share < 0.9 { style.clone().green() } else { style.clone().yellow() };
        let (bar, rest) = (colour.apply_to("|".repeat(filled)), " ".repeat(BAR_WIDTH - filled));
        let [used, total, pending] = [used, total, pending].map(show);
        format!("{:12}  [{bar}{rest}] {:3.0}%  {used} of {total}, {pending} pending", printable(name), share * 100.0)
    };

    let title = printable(&format!("Heddle {} at {address}, up {}", cluster.version, text::age(cluster.started)));
    let mut lines = vec![
        style.clone().bold().apply_to(title).to_string(),
        printable(&format!("Nodes         {}", text::by_state(&cluster.nodes))),
        printable(&format!("Applications  {}", text::by_state(&cluster.applications))),
        format!("Containers    {} allocated, {} pending", totals.containers, totals.pending_containers),
        gauge("Memory", [&used, &total, &pending].map(|it| it.memory_mb), text::memory),
        gauge("Vcores", [&used, &total, &pending].map(|it| it.vcores), |count| count.to_string()),
    ];
    for name in total.others.iter().filter(|(_, amount)| **amount > 0).map(|(name, _)| name) {
        let amounts = [&used, &total, &pending].map(|it| it.others.get(name).copied().unwrap_or(0));
        lines.push(gauge(name, amounts, |count| count.to_string()));
    }
    lines
}

fn tabs(current: Tab, style: &Style) -> String {
    let name = |tab: Tab| match format!("{} {tab:?}", tab as usize + 1) {
        name if tab == current => style.clone().bold().apply_to(format!("[{name}]")).to_string(),
        name => format!(" {name} "),
    };
    Tab::ALL.map(name).join(" ")
}

fn footer(view: &View, style: &Style) -> String {
    let keys = match (&view.problem, view.tab) {
        _ if view.is_typing => return printable(&format!("Filter: {}_", view.filter)),
        (Some(problem), _) => return style.clone().red().apply_to(printable(&format!("Stale: {problem}"))).to_string(),
        _ if view.details.is_some() => "q quit   Esc back   ↑↓ scroll",
        (_, Tab::Queues) => "q quit   Tab next list   ↑↓ choose   Enter applications   s sort   / filter",
        _ => "q quit   Tab next list   ↑↓ choose   Enter details   s sort   / filter",
    };
    style.clone().dim().apply_to(keys).to_string()
}

/// Gives a note on what is listed, and the lines.
fn list(view: &mut View, size: Size, style: &Style) -> (String, Vec<String>) {
    let (tab, order) = (view.tab, format!("{:?}", view.order()).to_lowercase());
    let filter = if view.filter.is_empty() { String::new() } else { format!(", with {}", printable(&view.filter)) };
    let Some(Window { rows, cursor, place, count }) = view.window(size.height.saturating_sub(1)) else {
        return Default::default();
    };
    let columns = Columns::new(tab.headings(), rows.iter().map(|row| row.cells.clone()));
    let lines = columns.within(size.width.saturating_sub(MARGIN.len()), tab.spare()).lines;
    let line = |(index, line): (usize, String)| match index {
        0 => style.clone().bold().apply_to(format!("{MARGIN}{line}")).to_string(),
        _ if index == cursor + 1 => {
            let rest = " ".repeat(size.width.saturating_sub(MARK.len() + measure_text_width(&line)));
            style.clone().reverse().apply_to(format!("{MARK}{line}{rest}")).to_string()
        }
        _ => format!("{MARGIN}{line}"),
    };
    (format!("{place} of {count}, by {order}{filter}"), lines.into_iter().enumerate().map(line).collect())
}

fn details(open: &mut Details, size: Size) -> Vec<String> {
    let lines = Vec::from_iter(open.text.lines().flat_map(|line| wrap(line, size.width)));
    open.top = open.top.min(lines.len().saturating_sub(size.height));
    lines.into_iter().skip(open.top).take(size.height).collect()
}

/// Breaks the line of a field, at spaces if it can. What follows lines up with the field's value.
fn wrap(line: &str, width: usize) -> Vec<String> {
    let value = line.find("  ").map_or(line, |gap| line[gap..].trim_start());
    let indent = " ".repeat((line.len() - value.len()).min(width / 2));
    let (mut lines, mut current) = (Vec::new(), String::new());
    for c in line.chars() {
        current.push(c);
        if measure_text_width(&current) > width && current.len() > indent.len() + c.len_utf8() {
            let after_space = current.rfind(' ').map(|space| space + 1).filter(|&at| at > indent.len() + 1);
            let rest = current.split_off(after_space.unwrap_or(current.len() - c.len_utf8()));
            lines.push(std::mem::replace(&mut current, indent.clone() + &rest));
        }
    }
    lines.push(current);
    lines
}

#[cfg(test)]
mod tests {
    use super::super::keys::Key;
    use super::super::snapshot::{Row, Snapshot};
    use super::*;

    #[test]
    fn a_frame_fills_any_screen_and_no_more() {
        let snapshot = || {
            let row = Row { cells: vec!["日本語\x1b[2J".repeat(9); 10], used: Default::default(), pending_mb: 0 };
            Snapshot { cluster: ClusterInfo::default(), rows: vec![row; 30], details: "Name  日本 語".repeat(40) }
        };
        let mut view = View::new(snapshot());
        for key in [Key::End, Key::Enter, Key::End] {
            view.press(key);
            view.take(Ok(snapshot()));
            for (width, height) in [(1, 1), (2, 3), (7, 7), (40, 9), (80, 24), (300, 100)] {
                let lines = render("rm:1", &mut view, Size { width, height }, false);
                let fits = |line: &String| measure_text_width(line) <= width && !line.contains(text::is_control);
                assert!(lines.len() == height && lines.iter().all(fits), "{width} by {height}: {lines:#?}");
            }
        }
    }

    #[test]
    fn a_long_value_goes_on_beneath_itself() {
        assert_eq!(
            wrap("Why  the queue is unmistakably full", 14),
            ["Why  the queue ", "     is ", "     unmistaka", "     bly full"]
        );
    }
}
