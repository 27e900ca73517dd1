//! Choosing among several runs by lane and by config.

use neo_harness_specs::*;

fn meant(command: &str) -> (Value, Value) {
    let answer = shell(format!("{command} --json")).exits(0).json();
    let run = runs("").into_iter().find(|run| run["id"] == answer["run"]).unwrap();
    (run["services"][0]["name"].clone(), answer["source"].clone())
}

fn stack(name: &str) -> String {
    format!("[services.{name}]\ncommand = 'fixture {name}'")
}

#[test]
fn lane_or_else_the_nearest_config_chooses_but_never_for_down() {
    world!();
    config(&stack("main"));
    write("web/smoke.toml", stack("web"));
    write("blue.toml", stack("blue"));
    ["", "-c web/smoke.toml", "-c blue.toml --lane blue"]
        .into_iter()
        .for_each(|it| drop(detach(it)));
    assert_eq!(meant("neo-harness whoami"), (json!("main"), json!("config")));
    assert_eq!(meant("cd web; neo-harness whoami"), (json!("web"), json!("config")));
    assert_eq!(meant("neo-harness whoami --lane blue"), (json!("blue"), json!("lane")));
    assert_eq!(meant("NEO_HARNESS_LANE=blue neo-harness whoami"), (json!("blue"), json!("lane")));
    harness("restart blue --lane blue").exits(0).says(format!("of {CHECKOUT}/blue.toml"));
    harness("restart main").exits(0).omits("using");
    harness("logs --lane red").exits(125).says("has the lane red").says("(lane blue)");
    harness("down").exits(125).says("3 runs").says(format!("{CHECKOUT}/web/smoke.toml"));
    harness("status").exits(0).prints(format!("config: {CHECKOUT}/blue.toml"));
    assert!(runs("").iter().any(|run| run["config"] == format!("{CHECKOUT}/smoke.toml")));
    harness("down --all").exits(0);
}
