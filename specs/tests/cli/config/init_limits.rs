//! `init` on projects that are very large, or made to be slow.

use neo_harness_specs::*;

#[test]
fn huge_expressions_still_give_a_draft() {
    world!();
    write("package.json", "{}");
    let gap = format!("'node ' +{}'a.js'", "\n".repeat(80_000));
    let nest = format!("{}'a'{}", "(".repeat(400_000), ")".repeat(400_000));
    for command in [gap, nest, "/* '' ".repeat(100_000)] {
        let server = format!("webServer: {{ port: 3000, command: {command} }}");
        write("playwright.config.js", format!("export default {{ {server} }}"));
        shell("neo-harness init && rm smoke.toml").exits(0);
    }
}

#[test]
fn scripts_that_all_call_each_other_are_refused() {
    world!();
    let scripts: Value = (0..300).map(|number| (format!("s:{number}"), "run-p s:*")).collect();
    write("package.json", json!({ "scripts": scripts }).to_string());
    harness("init").exits(125).says("more commands than `init` can follow");
    assert!(!exists("smoke.toml"));
}

#[test]
fn workspace_is_drafted_up_to_the_limit_on_services() {
    world!();
    write("package.json", json!({ "workspaces": ["*/web"] }).to_string());
    let add_member = |number| {
        let manifest = json!({ "scripts": { "dev": "vite" } });
        write(format!("m{number}/web/package.json"), manifest.to_string());
    };
    (0..1000).for_each(add_member);
    shell("neo-harness init && grep services.web-1000 smoke.toml && rm smoke.toml").exits(0);
    add_member(1000);
    harness("init").exits(125).says("over 1000 services");
}
