//! Services with a `user`. These specs need real root.

use neo_harness_specs::*;

use crate::common::*;

/// Gives the world the users `db` and `web`.
fn add_users() {
    write(
        "/tmp/passwd",
        "root:x:0:0::/root:\n# a note\ndb:x:700:701::/none:\nweb:x:800:801::/none:",
    );
    write("/tmp/group", "db:x:701:\ncerts:x:702:web,db\nweb:x:801:\nother:x:900:dba");
    shell("mount --bind /tmp/passwd /etc/passwd && mount --bind /tmp/group /etc/group").exits(0);
}

fn assert_no_users_directory() {
    let names = names_in("/tmp");
    assert!(!names.iter().any(|name| name.starts_with("neo-harness-")), "{names:?}");
}

#[test]
fn service_its_probes_and_its_stop_command_run_as_the_user() {
    world!(root);
    add_users();
    script("who", "echo $1 $(id -u) $(id -G) $USER $LOGNAME >>/tmp/who; touch $HOME/$1");
    shell("install -m 666 /dev/null /tmp/who").exits(0);
    config(
        "[services.api]
         command = './who service && echo reopened >/dev/stderr && exec fixture api listen'
         user = 'db'
         port = 3000
         ready = ['tcp', 'command:test -e $HOME/service && ./who ready']
         live = 'command:./who live'
         stop_command = './who stop'",
    );
    detach("");
    harness("exec -- id -u").exits(0).prints_lines(&["0"]);
    harness("down").exits(0);
    let expected = ["service", "ready", "live", "live", "stop"];
    assert_eq!(
        read("/tmp/who"),
        expected.map(|what| format!("{what} 700 701 702 db db\n")).concat()
    );
    assert_interrupted_once("api");
    assert_nothing_left();
    assert_no_users_directory();
}

#[test]
fn all_children_share_the_temporary_directory_and_a_one_shot_exports() {
    world!(root);
    add_users();
    for second in ["db", "web", "4000"] {
        config(&format!(
            "env.DATA = '${{NEO_HARNESS_TMP}}/data'
             [services.init]
             command = 'umask 22; echo made >$DATA; echo KEY=$USER >>$NEO_HARNESS_ENV'
             user = 700
             oneshot = true
             [services.copy]
             command = 'cp $DATA $DATA.$KEY'
             user = '{second}'
             oneshot = true
             after = 'init'"
        ));
        let stranger = "setpriv --reuid 5678 --regid 5678 --clear-groups ls $NEO_HARNESS_TMP";
        let test = format!("neo-harness start init; cat $DATA.db; if {stranger}; then exit 1; fi");
        run_script("", &test).exits(0).prints_lines(&["made"]);
        assert_no_users_directory();
    }
}

#[test]
fn service_cannot_write_the_runs_state_or_replace_its_own_files() {
    world!(root);
    add_users();
    script(
        "try",
        "run=$NEO_HARNESS_STATE_DIR/run-$NEO_HARNESS_RUN
         for file in $run/journal.jsonl $run/x.json $NEO_HARNESS_STATE_DIR/x $HOME/../x; do
           touch $file && exit 1
         done
         rm -f $NEO_HARNESS_ENV && exit 2
         rmdir $HOME && exit 3
         exit 0",
    );
    config("services.try = { command = './try', user = 'db', oneshot = true }");
    passes("");
}

#[test]
fn notify_socket_is_within_its_reach() {
    world!(root);
    add_users();
    for external in [false, true] {
        let keys = format!("user = 'db', ready = 'notify', external = {external}");
        config(&format!("services.api = {{ command = 'fixture api notify=READY=1', {keys} }}"));
        passes("");
        assert_no_users_directory();
    }
}

#[test]
fn service_is_stopped_when_the_launcher_the_anchor_or_both_are_killed() {
    world!(root);
    add_users();
    for (name, kills_launcher, kills_anchor) in
        [("a", true, false), ("b", false, true), ("c", true, true)]
    {
        config(&format!("services.api = {{ command = 'fixture {name}', user = 'db' }}"));
        let mut run = harness("run");
        let victims = [(kills_launcher, run.pid()), (kills_anchor, anchor_of(up(name)).pid)];
        kill_together(&victims.iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>());
        assert!(!run.status().success());
        wait_until_all_gone();
        assert!(signals(name).contains(&"SIGINT".to_owned()), "{name}");
        harness("sweep").exits(0);
        assert_nothing_left();
        assert_no_users_directory();
    }
}

#[test]
fn removal_follows_no_link_that_the_service_left() {
    world!(root);
    add_users();
    write("precious/file", "kept");
    script(
        "link",
        "ln -s $PWD/precious $HOME; ln -s $PWD/precious $NEO_HARNESS_TMP; exec fixture $1",
    );
    config("services.api = { command = './link api', user = 'db' }");
    let run = harness("run --on-crash leave");
    up("api");
    run.end_with(SIGKILL);
    harness("sweep").exits(0);
    assert_nothing_left();
    assert_no_users_directory();
    assert_eq!(read("precious/file"), "kept");
}

#[test]
fn listener_is_checked_without_the_right_to_trace_as_in_a_container() {
    world!(root);
    add_users();
    api_config("", "user = 'db'");
    let contained = "setpriv --bounding-set -sys_ptrace --inh-caps -sys_ptrace neo-harness";
    shell(format!("{contained} run -- true")).exits(0).omits("cannot be read");
}

#[test]
fn user_that_cannot_be_had_is_an_error_with_its_cause() {
    world!(root);
    add_users();
    api_config("", "user = 'webb'");
    refused("").says("no user `webb`").says("smoke.toml:5").says("did you mean `web`?");
    api_config("", "user = 4294967295");
    refused("").says("no user");
    api_config("", "user = 'db'");
    let as_root = |wrapper: &str| shell(format!("{wrapper} neo-harness run -- true")).exits(125);
    as_root("unshare --map-root-user").says("not mapped").says("smoke.toml:5");
    as_root("setpriv --bounding-set -setuid --inh-caps -setuid").says("cannot become the user db");
    script("private/server", "exec fixture api");
    shell("chmod 700 private").exits(0);
    config("services.api = { entry = 'private/server', user = 'db' }");
    refused("").says("db may not execute /tmp/checkout/private/server");
    assert_nothing_left();
    assert_no_users_directory();
}

#[test]
fn for_an_ordinary_user_it_has_no_effect() {
    world!(root);
    config(
        "services.a = { command = 'echo $(id -u) $HOME >id', user = 'unknown', oneshot = true }",
    );
    let user = "setpriv --reuid 1234 --regid 1234 --clear-groups";
    let run = shell(format!("chown 1234 .; HOME=/own {user} neo-harness run -- cat id"));
    run.exits(0).prints_lines(&["1234 /own"]);
}
