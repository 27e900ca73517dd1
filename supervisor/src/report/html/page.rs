//! The page as a whole, and its verdict.

use std::cmp::Reverse;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use neo_harness_runstate::internal::model::RunInfo;

use super::log_view::LogView;
use super::markup::{counted, escape, line};
use super::timeline::Timeline;
use super::{chart, test_end};
use crate::model::{Event, Outcome, Who, brief_duration, shortened};
use crate::plan::Plan;
use crate::report::blocks::Topic;
use crate::report::summary::Summary;
use crate::sys::head_commit;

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
    commit: Option<String>,
    timeline: Timeline,
    logs: LogView,
    /// One for each of the summary's tests.
    outputs: Vec<TestOutput>,
    current_test: usize,
}

struct TestOutput {
    log: PathBuf,
    /// Where its times are.
    dir: PathBuf,
    end: Vec<String>,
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
        let output = |index| {
            let (log, dir) = plan.test_output(index);
            TestOutput { log, dir, end: Vec::new() }
        };
        Self {
            subject,
            commit: head_commit(&info.root),
            timeline: Timeline::new(plan),
            logs,
            outputs: (0..plan.tests().len()).map(output).collect(),
            current_test: 0,
        }
    }

    pub fn observe(&mut self, event: &Event, summary: &Summary) {
        self.timeline.absorb(event, summary);
        match event {
            Event::Stopped { who: Who::Service(start), .. } => self.logs.hold(start.service),
            &Event::TestBegins(index) => self.current_test = index,
            Event::Stopped { who: Who::Test, .. } => {
                let output = self.outputs.get_mut(self.current_test);
                if let Some((output, test)) = output.zip(summary.current_test()) {
                    output.end = test_end::read(&output.log);
                    self.logs.add_test(&test.name, &output.log, &output.dir);
                }
            }
            Event::RunEnded { .. } => self.logs.select(),
            _ => {}
        }
    }

    pub fn render(&self, summary: &Summary) -> String {
        let began = SystemTime::now() - summary.began.elapsed();
        let warnings: Vec<_> =
            summary.warnings.iter().take(MOST_WARNINGS).map(|text| card("warning", text)).collect();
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
            self.commit.as_ref().map(|id| format!("commit <code>{}</code>", escape(id))),
            self.timeline.end.map(|took| format!("took {}", brief_duration(took))),
            services.map(|count| counted(count, "service")),
            Some(time.replace('T', " ").replace('Z', " UTC")),
            Some(format!("run <code>{}</code>", summary.run)),
        ];
        let facts: String = facts.iter().flatten().map(|fact| format!("<li>{fact}</li>")).collect();
        [
            &format!(
                "{HEAD}<title>{verdict} · {subject}</title>\n<style>\n{STYLE}</style>\n<main>\n"
            ),
            &format!("<header class={tone}><h1>{verdict}</h1><ul>{facts}</ul></header>\n"),
            &section("What went wrong", &self.problems(summary), 0),
            &section("Warnings", &warnings, summary.warnings.len() - warnings.len()),
            &chart::render(&self.timeline, summary),
            &self.logs.render(&self.timeline.milestones, began),
            &format!("</main>\n<script type=module>\n{SCRIPT}</script>\n</html>\n"),
        ]
        .map(String::as_str)
        .concat()
    }

    /// The cards of what went wrong, with the likeliest cause first.
    fn problems(&self, summary: &Summary) -> Vec<String> {
        let bad = |text: &String| card("bad", text);
        let mut cards: Vec<_> = summary.explanations().iter().map(bad).collect();
        let tests = || summary.tests.iter().zip(&self.outputs);
        let mut failed: Vec<_> = tests().filter(|(test, _)| test.has_failed()).collect();
        let is_cancelled = summary.ending.outcome == Outcome::Cancelled;
        if failed.is_empty() && !is_cancelled && summary.ending.outcome != Outcome::Passed {
            failed.extend(tests().nth(self.current_test).filter(|(test, _)| test.began.is_some()));
        }
        if failed.is_empty() {
            cards.extend(summary.excerpts().iter().map(bad));
        }
        for (test, output) in &failed {
            if let Some(verdict) = test.verdict().filter(|_| failed.len() > 1) {
                cards.push(format!("<h2>{}</h2>\n", escape(&capitalized(&verdict))));
            }
            if test.ending.is_none_or(|ending| ending.outcome != Outcome::Passed) {
                cards.push(test_end::render(test, &output.end));
            }
            let mut blocks = summary.blocks_of(test);
            blocks.sort_by_key(|block| Reverse(block.topic));
            cards.extend(blocks.iter().map(|block| {
                let tone = match block.topic {
                    Topic::Errors => "bad",
                    Topic::EarlierErrors => "warning",
                    Topic::Healthy => "quiet",
                };
                card(tone, &block.to_string())
            }));
        }
        cards
    }
}

fn section(title: &str, cards: &[String], mut left_out: usize) -> String {
    if cards.iter().all(String::is_empty) {
        return String::new();
    }
    let mut html = format!("<section><h2>{title}</h2>\n");
    for card in cards {
        match html.len() + card.len() <= ROOM {
            true => html += card,
            false => left_out += 1,
        }
    }
    if left_out > 0 {
        let _ = write!(html, "<p class=note>Left out: {left_out} more.</p>");
    }
    html + "</section>\n"
}

/// The first line is its heading.
fn card(tone: &str, text: &str) -> String {
    let mut lines = text.lines();
    let heading = escape(&shortened(lines.next().unwrap_or_default()));
    let row = |row: &str| {
        let printed = row.split_once(" | ").map_or("", |(_, printed)| printed);
        line(row.strip_prefix("  ").unwrap_or(row), printed)
    };
    let body: String = lines.map(row).collect();
    let body = if body.is_empty() { body } else { format!("<pre>{body}</pre>") };
    format!("<article class=\"card {tone}\"><h3>{heading}</h3>{body}</article>\n")
}

fn capitalized(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}
