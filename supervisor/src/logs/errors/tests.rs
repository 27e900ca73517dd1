//! Real traces are in the specs. These are the single lines, and the limits.

use std::io::Write;

use super::*;

fn errors_in(log: &str) -> ErrorList {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(log.as_bytes()).unwrap();
    search(&file, 0..log.len() as u64, u64::MAX)
}

fn shown(log: &str, room: usize) -> Vec<String> {
    let text = |row| match row {
        Row::Quoted(line) => line,
        Row::Note(note) => format!("({note})"),
    };
    errors_in(log).rows(room).into_iter().map(text).collect()
}

/// Without digits, which do not tell errors apart.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

#[test]
fn errors_are_known_in_the_usual_formats() {
    for line in [
        "ERROR:root:no stock",
        "\x1b[31mERROR\x1b[0m:    Exception in ASGI application",
        "\x1b[1m\x1b[31merror\x1b[0m: no such file",
        "[2026-01-05 10:00:00,123: ERROR/ForkPoolWorker-1] Task raised unexpected: KeyError('a')",
        "2026-01-05 10:00:00.123 UTC [77] FATAL:  role \"shop\" does not exist",
        "2026-01-05T10:00:00Z ERROR 1 --- [main] o.s.boot.SpringApplication : failed",
        "[2026-01-05 10:00:00] local.ERROR: no stock",
        "2026/01/05 10:00:00 [error] 7#7: *1 connect() failed",
        "[Mon Jan 05 10:00:00 2026] [core:crit] no lock",
        "ERRO[0000] no stock",
        "10:00AM ERR no stock",
        "npm ERR! code ELIFECYCLE",
        "SEVERE: Servlet.service() threw exception",
        r#"{"time":"10:00","level":"ERROR","msg":"query failed"}"#,
        r#"{"message": "INFO is missing", "severity": "error"}"#,
        r#"{"log.level":"fatal","message":"no disk"}"#,
        r#"{"level":50,"msg":"order failed"}"#,
        r#"time=10:00 level=error msg="query failed""#,
        "Traceback (most recent call last):",
        "KeyError: 'price'",
        "psycopg.OperationalError: FATAL:  the database system is starting up",
        "ERROR no database: FATAL:  the database system is shutting down",
        "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'left'",
        "java.lang.NullPointerException",
        "10:00:00 [vite] Internal server error: Failed to resolve import",
        "error[E0308]: mismatched types",
        "fatal error: concurrent map writes",
        "thread 'main' panicked at src/main.rs:2:5:",
        "10:00 INFO http: panic serving 127.0.0.1:1: boom",
    ] {
        assert!(is_error_line(line), "{line}");
        assert!(errors_in(&format!("fine\n{line}\nfine\n")).span.is_some(), "{line}");
    }
}

#[test]
fn healthy_lines_are_no_errors() {
    for line in [
        "Found 0 errors. Watching for file changes.",
        "errors: 0, warnings: 0",
        "error_log /var/log/nginx/error.log;",
        "GET /errors 200",
        "GET /api/ERROR/7?level=error 200",
        "GET /src/ErrorBoundary.tsx 304",
        "LOG_LEVEL=ERROR make serve",
        "log level set to ERROR",
        "registered ErrorHandler and ExceptionMapper",
        "  error: null,",
        "{ lastError: 'none', onError: [Function] }",
        "INFO retrying after TimeoutError: too slow",
        "WARN an ERROR here would be bad",
        r#"{"level":"info","msg":"ERROR count is 0","error":null}"#,
        r#"{"level":30,"status":"error"}"#,
        r#"{"level":5,"player":"ann"}"#,
        r#"level=info msg="last error: timeout""#,
        "don't panic",
        "10:00:00.123 UTC [77] FATAL:  the database system is starting up",
        "10:00:00.123 UTC [77] FATAL:  terminating connection due to administrator command",
        "    at load (/app/errors.js:2:60)",
    ] {
        assert!(!is_error_line(line), "{line}");
        assert!(errors_in(line).span.is_none(), "{line}");
    }
}

#[test]
fn the_interruption_of_a_restart_is_no_error() {
    let log =
        "Traceback (most recent call last):\n  File \"a\"\nKeyboardInterrupt\nKeyError: 'b'\n";
    assert_eq!(shown(log, 9), ["KeyError: 'b'"]);
    assert_eq!(shown(&format!("ERROR no stock\n{log}"), 9)[0], "ERROR no stock");
}

#[test]
fn errors_that_differ_in_times_and_ids_are_counted() {
    let line = |n| format!("10:00:{n} ERROR order 7f{n}-beef failed\nGET / 200\n");
    let log = (0..500).map(line).collect::<String>() + "ERROR no stock\n";
    assert_eq!(
        shown(&log, 10),
        ["10:00:0 ERROR order 7f0-beef failed", "(and 499 more like it)", "ERROR no stock"]
    );
}

#[test]
fn among_many_errors_a_trace_and_the_first_and_last_are_shown() {
    let lines = |range: std::ops::Range<_>| -> String {
        range.map(|n| format!("ERROR {}\n", word(n))).collect()
    };
    let log = lines(0..200) + "fine\nTypeError: boom\n    at a.js:1\n" + &lines(200..400);
    assert_eq!(
        shown(&log, 8),
        ["ERROR a", "TypeError: boom", "    at a.js:1", "ERROR djj", "(and 398 other errors)"]
    );
}

#[test]
fn a_huge_trace_keeps_its_names_and_its_innermost_frames() {
    let frames = |name: &str| (0..3000).map(|n| format!("\tat {name}{n}\n")).collect::<String>();
    let java =
        format!("a.OuterException: x\n{}Caused by: a.Inner: y\n{}", frames("o"), frames("i"));
    assert_eq!(
        shown(&java, 6),
        [
            "a.OuterException: x",
            "\tat o0",
            "(2999 more lines)",
            "Caused by: a.Inner: y",
            "\tat i0",
            "(2999 more lines)"
        ]
    );
    let frames: String = (0..3000).map(|n| format!("  File \"f{n}\"\n    call()\n")).collect();
    assert_eq!(
        shown(&format!("Traceback (most recent call last):\n{frames}shop.Sold: out\nfine\n"), 5),
        [
            "Traceback (most recent call last):",
            "(5998 more lines)",
            "  File \"f2999\"",
            "    call()",
            "shop.Sold: out"
        ]
    );
}

#[test]
fn an_endless_chain_keeps_both_ends() {
    let causes: String = (0..1000).map(|n| format!("Caused by: {n}\n\tat f\n")).collect();
    let rows = shown(&format!("a.FirstException: x\n{causes}"), 9);
    assert!(rows.len() <= 9 && rows[0] == "a.FirstException: x", "{rows:?}");
    assert!(rows.contains(&"Caused by: 999".to_owned()), "{rows:?}");
}

#[test]
fn a_trace_is_followed_behind_the_prefix_of_compose() {
    let trace = [
        "web-1  | Traceback (most recent call last):",
        "web-1  |   File \"a\"",
        "web-1  | Sold: out",
    ];
    assert_eq!(shown(&(trace.join("\r\n") + "\r\nweb-1  | GET / 200\r\n"), 9), trace);
}

#[test]
fn an_error_is_found_wherever_a_chunk_ends() {
    for cut in 0..30 {
        let log = "x".repeat((256 << 10) - 1 - cut) + "\nTypeError: boom\n    at a.js:1\nfine\n";
        assert_eq!(shown(&log, 9), ["TypeError: boom", "    at a.js:1"], "{cut}");
    }
}

#[test]
fn a_flood_of_errors_is_skipped_to_its_end_and_says_so() {
    let line = format!("ERROR again {}\n", "x".repeat(200));
    let rows = shown(&(line.repeat(60_000) + "FATAL the end\n"), 9);
    assert_eq!(
        rows[2..],
        ["FATAL the end", "(too many to read: 3 MiB before the end were not searched)"]
    );
}
