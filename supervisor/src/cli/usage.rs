//! A command line that cannot be understood.

use std::io::{self, Write};
use std::path::PathBuf;

use super::output::{print_json, print_json_line};
use crate::model::{Conclusion, Failure, HARNESS_FAILED, Kind, plain, shortened_lines};
use crate::report::{ReportPaths, is_report};
use crate::session::{Message, replace_reports};

const FAIL_IN_JSON: [&str; 10] =
    ["up", "down", "env", "logs", "start", "stop", "restart", "pause", "resume", "signal"];

pub fn explain_usage(error: &clap::Error) -> i32 {
    if !error.use_stderr() {
        let _ = error.print();
        return 0;
    }
    let message = shortened_lines(&plain(error.render().to_string().trim_end()));
    let _ = writeln!(io::stderr(), "{message}");
    // Even a run that cannot be understood must not leave the last run's pass standing. But here
    // the flag may be the test's own, so no other file is touched.
    let args: Vec<_> = std::env::args_os().take_while(|arg| arg != "--").collect();
    let value_of = |flag: &str| {
        let separate =
            args.windows(2).find(|pair| pair[0] == flag).map(|pair| PathBuf::from(&pair[1]));
        let joined = || {
            args.iter()
                .find_map(|arg| Some(arg.to_str()?.strip_prefix(flag)?.strip_prefix('=')?.into()))
        };
        separate.or_else(joined).filter(|path| is_report(path))
    };
    let has = |words: &[&str]| args.iter().any(|arg| words.iter().any(|word| arg == word));
    let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let conclusion = Conclusion::from(Failure::new(Kind::Usage, None, cause.to_owned()));
    if args.get(1).is_some_and(|command| command == "client") {
        let _ = print_json_line(&Message::Ended(conclusion));
    } else if has(&["--json"]) && has(&FAIL_IN_JSON) {
        let _ = print_json(&conclusion);
    }
    if has(&["run", "test", "up", "exec", "client"]) {
        let [report, junit, events, html] =
            ["--report", "--junit", "--events", "--html"].map(value_of);
        let paths = ReportPaths { report, junit, events, html, step_summary: None };
        replace_reports(paths, Failure::setup(cause));
    }
    HARNESS_FAILED
}
