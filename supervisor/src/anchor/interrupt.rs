//! The trace with which Python answers the stop signal, and which is no fault of the service.

use crate::model::single_line;

const HEADER: &str = "Traceback (most recent call last)";
const LINKS: [&str; 2] = ["During handling of the above exception", "was the direct cause of"];
const INTERRUPT: &str = "KeyboardInterrupt";
/// What an interrupt becomes in asyncio's tasks.
const CANCELLED: &str = "CancelledError";

/// The output since the stop began, without its traces if the interrupt explains them all. They
/// are counted and not parsed, since the traces of several processes run into each other.
pub fn without_interrupt_traces(output: Vec<u8>) -> Vec<u8> {
    let lines: Vec<_> =
        output.split(|&byte| byte == b'\n').map(|it| (it, single_line(it))).collect();
    let is_frame = |text: &str| text.starts_with([' ', '\t']);
    let is_link = |text: &str| LINKS.iter().any(|link| text.contains(link));
    let is_interrupt = |text: &str| {
        !is_frame(text) && [INTERRUPT, CANCELLED].iter().any(|it| text.trim_end().ends_with(it))
    };
    let texts = || lines.iter().map(|(_, text)| text.as_str());
    let traces: usize = texts().map(|text| text.matches(HEADER).count()).sum();
    let explained = texts().filter(|text| is_interrupt(text)).count();
    if traces > explained || !texts().any(|text| text.trim_end().ends_with(INTERRUPT)) {
        return output;
    }
    let is_of_a_trace =
        |text: &str| text.contains(HEADER) || is_frame(text) || is_link(text) || is_interrupt(text);
    let others = lines.iter().filter(|(_, text)| !is_of_a_trace(text)).map(|(line, _)| *line);
    others.collect::<Vec<_>>().join(&b'\n')
}
