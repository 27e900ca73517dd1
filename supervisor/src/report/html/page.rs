//! The page as a whole, and its verdict.

use std::fmt::Write;
use std::time::SystemTime;

use neo_harness_runstate::internal::model::RunInfo;

use super::chart;
use super::log_view::LogView;
use super::markup::{counted, escape};
use super::timeline::Timeline;
use crate::logs::errors::is_error_line;
use crate::model::{Event, Outcome, Who, brief_duration, shortened};
use crate::plan::Plan;
use crate::report::summary::Summary;

/// Nothing can be fetched, whatever a service has printed.
const HEAD: &str = "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
    <meta name=generator content=neo-harness>\n\
    <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
    <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; \
    style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<link rel=icon href=\"data:,\">\n";
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// For the failures, and again for the warnings.
const ROOM: usize = 512 << 10;
const MOST_WARNINGS: usize = 100;

/// What the page needs beyond the summary.
#[derive(Default)]
pub struct Page {
    /// The checkout's name, and the lane.
    subject: Option<String>,
    timeline: Timeline,
    logs: LogView,
}

impl Page {
    pub fn new(info: &RunInfo, plan: &Plan) -> Self {
        let mut logs = LogView::default();
        for service in &plan.services {
            logs.add(&service.rules.name, &service.log, plan.dir.path());
        }
        if let Some(run) = info.attached_to.map(|id| plan.dir.state().run(id)) {
            for service in run.view().into_iter().flat_map(|view| view.services) {
                logs.add(&service.name, &service.log, run.path());
            }
        }
        let checkout = info.root.file_name().map(|name| name.to_string_lossy().into_owned());
        let lane = info.lane.as_ref().map(|lane| format!(", lane {lane}")).unwrap_or_default();
        let subject = checkout.map(|checkout| escape(&shortened(&(checkout + &lane))));
        Self { subject, timeline: Timeline::new(plan), logs }
    }

    pub fn observe(&mut self, event: &Event, summary: &Summary) {
        self.timeline.absorb(event, summary);
        match event {
            Event::Stopped { who: Who::Service(start), .. } => self.logs.hold(start.service),
            Event::RunEnded { .. } => self.logs.select(),
            _ => {}
        }
    }

    pub fn render(&self, summary: &Summary) -> String {
        let began = SystemTime::now() - summary.began.elapsed();
        let warnings: Vec<_> = summary.warnings.iter().take(MOST_WARNINGS).cloned().collect();
        let is_over = self.timeline.end.is_some() || !summary.failures.is_empty();
        let (tone, verdict) = match summary.ending.outcome {
            _ if !is_over => ("warning", "The run is not over, or was killed".to_owned()),
            Outcome::Passed => ("good", capitalized(&summary.verdict())),
            Outcome::Cancelled => ("warning", capitalized(&summary.verdict())),
            _ => ("bad", capitalized(&summary.verdict())),
        };
        let verdict = escape(&verdict);
        let subject = self.subject.as_deref().unwrap_or("neo-harness");
        let time = humantime::format_rfc3339_seconds(began).to_string();
        let services = Some(self.timeline.services.len()).filter(|&count| count > 0);
        let facts = [
            Some(format!("<b>{subject}</b>")),
            self.timeline.end.map(|took| format!("took {}", brief_duration(took))),
            services.map(|count| counted(count, "service")),
            Some(time.replace('T', " ").replace('Z', " UTC")),
            Some(format!("run <code>{}</code>", summary.run)),
        ];
        let facts: String = facts.iter().flatten().map(|fact| format!("<li>{fact}</li>")).collect();
        let problems = [summary.explanations(), summary.excerpts()].concat();
        [
            &format!(
                "{HEAD}<title>{verdict} · {subject}</title>\n<style>\n{STYLE}</style>\n<main>\n"
            ),
            &format!("<header class={tone}><h1>{verdict}</h1><ul>{facts}</ul></header>\n"),
            &cards("What went wrong", "bad", &problems, 0),
            &cards("Warnings", "warning", &warnings, summary.warnings.len() - warnings.len()),
            &chart::render(&self.timeline, summary),
            &self.logs.render(&self.timeline.milestones, began),
            &format!("</main>\n<script type=module>\n{SCRIPT}</script>\n</html>\n"),
        ]
        .map(String::as_str)
        .concat()
    }
}

/// A card for each text, whose first line is its heading.
fn cards(title: &str, tone: &str, texts: &[String], mut left_out: usize) -> String {
    if texts.is_empty() {
        return String::new();
    }
    let mut html = format!("<section><h2>{title}</h2>\n");
    for text in texts {
        let card = card(tone, text);
        match html.len() + card.len() <= ROOM {
            true => html += &card,
            false => left_out += 1,
        }
    }
    if left_out > 0 {
        let _ = write!(html, "<p class=note>Left out: {left_out} more.</p>");
    }
    html + "</section>\n"
}

fn card(tone: &str, text: &str) -> String {
    let mut lines = text.lines();
    let heading = escape(&shortened(lines.next().unwrap_or_default()));
    let line = |line: &str| {
        let is_error = line.split_once(" | ").is_some_and(|(_, quoted)| is_error_line(quoted));
        let class = if is_error { " class=error" } else { "" };
        format!(
            "<span{class}>{}</span>",
            escape(&shortened(line.strip_prefix("  ").unwrap_or(line)))
        )
    };
    let body: String = lines.map(line).collect();
    let body = if body.is_empty() { body } else { format!("<pre>{body}</pre>") };
    format!("<article class=\"card {tone}\"><h3>{heading}</h3>{body}</article>\n")
}

fn capitalized(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}
