//! `--html`: the page, as a browser shows it.

use neo_harness_specs::*;

use crate::common::*;

const HOSTILE: &str = r#"</span></pre><script>window.hacked = 1</script><img src="pixel.png" onerror="window.hacked = 1"> &amp; <!--"#;
const OUTPUT: &str = "#lines :is(.line, .error) span";

#[test]
fn page_filters_its_lines_keeps_text_as_text_and_makes_no_request() {
    world!();
    write(
        "api.txt",
        format!("GET /Cart 200\n{HOSTILE}\nERROR cart is empty\n{}\n", "x".repeat(300)),
    );
    config(
        "[services.db]\ncommand = 'echo cart table made'\noneshot = true\n\
         [services.api]\ncommand = 'cat api.txt; exit 3'\nport = 3000\nafter = ['db']",
    );
    fails_before_the_test("--html page.html");
    let mut page = Browser::open("page.html", 360);
    assert_eq!(page.texts("h1"), ["The run ended in an error (status 125)"]);
    assert!(page.texts("h3")[0].contains("api exited with status 3"));
    assert!(page.texts("pre")[0].contains(HOSTILE));
    assert_eq!(page.texts(OUTPUT)[..3], ["cart table made", "GET /Cart 200", HOSTILE]);
    assert_eq!(page.evaluate("[window.hacked, document.scripts.length]"), json!([null, 1]));
    assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    page.type_into("#search", "CART");
    assert_eq!(page.texts(OUTPUT), ["cart table made", "GET /Cart 200", "ERROR cart is empty"]);
    assert_eq!(page.texts("#count"), ["3 of 5 lines"]);
    page.evaluate(
        "service.value = 'api', service.dispatchEvent(new Event('input', {bubbles: true}))",
    );
    assert_eq!(page.texts(OUTPUT), ["GET /Cart 200", "ERROR cart is empty"]);
    page.evaluate("errors.click(), next.click()");
    assert_eq!(page.texts(OUTPUT), ["ERROR cart is empty"]);
    assert_eq!(page.texts("[aria-current] span"), ["ERROR cart is empty"]);

    assert_eq!(page.requests(), ["file:///tmp/checkout/page.html"]);
    assert_eq!(page.complaints(), [&Value::Null; 0]);
}

#[test]
fn page_tells_which_test_failed_and_its_filter_keeps_a_whole_trace() {
    world!();
    let trace = include_str!("../../../traces/django.txt");
    write("api.txt", format!("GET / 200\n{trace}GET /next 200\n"));
    write("test.sh", format!("echo '{HOSTILE}'\necho FAILED test_cart >&2\nexit 1"));
    shell("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a")
        .exits(0);
    let api = "--start 'cat api.txt; exec sleep 600' --ready text:/next";
    let failed = harness(format!("run -q --html page.html {api} -- sh test.sh")).exits(1);
    assert_eq!(failed.stdout, format!("{HOSTILE}\n"));
    assert!(failed.stderr.starts_with("FAILED test_cart\n"));

    let mut page = Browser::open("page.html", 360);
    let commit = shell("git rev-parse --short=10 HEAD").exits(0).stdout;
    assert!(page.texts("header li").contains(&format!("commit {}", commit.trim())));
    assert_eq!(page.texts("h3")[0], "$ sh test.sh");
    assert_eq!(page.texts(".end span"), [HOSTILE, "FAILED test_cart"]);
    assert_eq!(page.texts(OUTPUT).last().unwrap(), "FAILED test_cart");
    assert_eq!(page.evaluate("[window.hacked, document.scripts.length]"), json!([null, 1]));
    assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    page.type_into("#search", "ZeroDivisionError");
    let shown = page.texts(OUTPUT).join("\n");
    assert!(shown.contains("Traceback") && shown.contains("return 1 / 0"), "{shown}");
    assert!(trace.contains(&shown), "{shown}");
}

#[test]
fn copying_the_tests_output_changes_none_of_it() {
    world!();
    write("test.sh", "cat bytes; echo two >&2; echo three >/dev/stdout");
    shell("head -c 1000000 /dev/urandom >bytes; (cat bytes; echo two; echo three) >all").exits(0);
    let run = "neo-harness run -q --html page.html --";
    shell(format!("{run} sh test.sh 2>&1 | cmp - all")).exits(0);
    // The test has long ended when this reader begins.
    let late = "(until [ -e ended ]; do sleep 0.01; done; sleep 1.5; wc -c)";
    let test = "sh -c 'head -c 100000 bytes; touch ended'";
    shell(format!("{run} {test} | {late}")).exits(0).prints("100000");
    shell(format!("({run} yes; echo status $? >&2) | head -n 1")).exits(0).says("status 141");
}

#[test]
fn a_reader_that_stalls_holds_up_no_timeout() {
    world!();
    let run = "neo-harness run -q --html page.html --timeout 300ms -- yes; echo $? >status";
    shell(format!("({run}) | until [ -s status ]; do sleep 0.01; done")).exits(0);
    assert_eq!(read("status"), "124\n");
}

/// The classes of the bars in a row of the timeline.
fn bars(name: &str) -> Vec<String> {
    let page = read("page.html");
    let row = page.lines().find(|line| line.contains(&format!("class=name title=\"{name}\"")));
    let bars = row.expect("a row").split("<i class=").skip(1);
    bars.map(|bar| bar.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn timeline_shows_waits_pauses_restarts_and_the_critical_path() {
    world!();
    let slow = "command = 'until neo-harness status | grep -q \"quick.*done\"; do :; done'";
    let steps = format!(
        "[services.quick]\ncommand = 'true'\noneshot = true\n[services.slow]\n{slow}\noneshot = true"
    );
    api_config("", &format!("after = ['quick', 'slow']\n{steps}"));
    let test = "neo-harness pause api; neo-harness resume api; neo-harness restart api";
    run_script("--html page.html", test).exits(0);
    assert_eq!(bars("quick"), ["starting"]);
    assert_eq!(bars("slow"), ["critical"]);
    let api = "waiting critical ready paused ready stopping starting ready stopping";
    assert_eq!(bars("api").join(" "), api);
    assert_eq!(bars("test"), ["testing"]);
}

#[test]
fn page_of_a_pass_has_the_logs_that_the_run_removed() {
    world!();
    passes(&format!("--html page.html {API}"));
    assert!(read("page.html").contains("<h1>Passed</h1>"));
    assert!(read("page.html").contains("<span>api is up</span>"));
    assert_eq!(names_in(STATE), [""; 0]);
}

#[test]
fn page_stays_small_and_says_what_it_left_out() {
    world!();
    script("buried", "echo first; seq 100000; echo ERROR the cause; seq 100000; echo last");
    script("quotes", "yes \"ERROR $(printf '%01900d' 0 | tr 0 '\"')\" | head -n 4000");
    let steps = ["./buried", "./quotes", "head -c 35000000 /dev/zero | tr \\\\0 x"];
    passes(&format!(
        "--html page.html {}",
        steps.map(|it| format!("--start '{it}' --oneshot")).join(" ")
    ));
    let page = read("page.html");
    assert!(page.len() < 10_000_000, "{}", page.len());
    for text in [">first<", ">ERROR the cause<", ">last<", "lines left out", "not searched"] {
        assert!(page.contains(text), "{text}");
    }
    let shown = page.matches("<span>ERROR &quot;").count();
    assert!(page.contains(&format!("({} marked as errors)", 4000 - shown)));
}

#[test]
fn exec_has_a_page_with_the_output_of_its_own_time() {
    world!();
    shell("mkfifo words").exits(0);
    detach("--html up.html --start 'echo before; exec cat <>words' --ready text:before");
    assert!(read("up.html").contains("<h1>The run is not over, or was killed</h1>"));
    let test = "echo during >words; neo-harness logs s1 --until during; exit 4";
    harness(format!("exec --html page.html -- sh -c '{test}'")).exits(4);
    let page = read("page.html");
    assert!(page.contains(">s1</b><span>during</span>") && !page.contains("<span>before</span>"));
    assert_eq!(bars("test"), ["failed"]);
    harness("down").exits(0);
    assert!(read("up.html").contains("<span>before</span>"));
}

#[test]
fn run_that_cannot_begin_leaves_no_page_of_a_pass() {
    world!();
    for mistake in ["--bogus", "-c missing.toml"] {
        passes("--html page.html");
        harness(format!("run --html page.html {mistake} -- true")).exits(125);
        let page = read("page.html");
        assert!(page.contains("<h1>The run ended in an error") && page.contains(&mistake[3..]));
    }
    harness("run --html same --junit same -- true").exits(125).says("named twice");
}
