//! A container in a live run.

use super::*;

#[test]
fn mounted_code_restarts_its_container_and_an_edit_elsewhere_does_not() {
    world!(engine: "busybox");
    write("site/index.html", "first");
    let script = "cp -r /site /tmp; httpd -f -p 80 -h /tmp/site & wait";
    config(&busybox("web", script, "port = '8080:80'\nvolumes = ['./site:/site:ro', '/cache']"));
    detach("");
    write("app.py", "");
    harness("exec -- true").exits(0).omits("restarted");
    write("site/index.html", "second");
    harness("exec -- curl -s localhost:8080")
        .exits(0)
        .prints("second")
        .says("site/index.html has changed");
    harness("down").exits(0);
    assert_all_gone();
}

#[test]
fn new_image_setting_or_init_script_is_refused_only_where_there_is_a_volume() {
    world!(engine: "busybox redis");
    write("seed.sql", "");
    let plain = busybox("plain", "sleep 600 & wait", "");
    let both = format!("{plain}{REDIS}volumes = './seed.sql:/docker-entrypoint-initdb.d/a.sql'\n");
    config(&both);
    detach("");
    let rebuild = |image| {
        docker(format!(
            "create --name draft {image} && docker commit draft {image} && docker rm -v draft"
        ))
    };
    rebuild("local/busybox");
    harness("exec -- true").exits(0).says("restarted plain").says("its image has changed");
    let is_refused = |words: &str| {
        harness("exec -- true").exits(125).says("could do harm").says(words);
        harness("restart cache").exits(0);
    };
    rebuild("local/redis");
    is_refused("cache: its image has changed");
    write("seed.sql", "SELECT 1");
    is_refused("seed.sql has changed");
    config(&format!("{both}env.A = 1"));
    is_refused("its config has changed");
    harness("down").exits(0);
    assert_all_gone();
}
