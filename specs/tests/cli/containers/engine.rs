//! Finding the engine and the image, and what can go wrong there.

use super::*;

#[test]
fn missing_image_is_pulled_and_a_failed_pull_is_explained() {
    world!(engine: "redis");
    write(
        "/tmp/registry.yml",
        "{version: 0.1, storage: {filesystem: {rootdirectory: /tmp/registry}}, http: {addr: '127.0.0.1:5000'}}",
    );
    let registry = shell("exec docker-registry serve /tmp/registry.yml");
    registry.shows("listening on");
    let image = "127.0.0.1:5000/team/redis:1";
    docker(format!(
        "tag local/redis {image} && docker push {image} && docker rmi local/redis {image}"
    ));
    config(&REDIS.replace("local/redis", image));
    run_script("", &format!("{PING}; neo-harness logs cache")).exits(0).prints("Pull complete");
    config(&REDIS.replace("local/redis", "127.0.0.1:5000/team/redis:2"));
    never_tests("`docker pull` failed").says("manifest unknown");
    registry.signal(SIGSTOP);
    harness("run --ready-timeout 1s -- true").exits(125).says("not ready");
    assert!(living().iter().all(|it| it.name != "docker"), "the pull goes on");
    assert_all_gone();
}

#[track_caller]
fn never_tests(words: &str) -> Outcome {
    let outcome = harness("run -- echo tested").exits(125);
    outcome.says(words).omits("tested");
    outcome
}

#[test]
fn container_that_cannot_start_is_explained_and_removed() {
    world!(engine: "busybox redis");
    config("[services.web]\nimage = 'local/busybox'\nport = 'auto'");
    never_tests("exposes no port; say which port you mean");
    config(&format!("{REDIS}args = ['no-such-program']"));
    never_tests("no-such-program").says("cache could not be started");
    config(&busybox("web", "echo bad config; exit 4", "port = 'auto:80'"));
    never_tests("status 4").says("bad config");
    assert_all_gone();
    docker("run -d --name theirs -p 6379:6379 local/redis");
    config(&REDIS.replace("'auto'", "6379"));
    never_tests("port 6379 is already in use");
}

/// A private engine may have no memory controller, so a proxy puts the word into its answers.
#[test]
fn lack_of_memory_is_named() {
    world!(engine: "redis");
    write(
        "proxy.py",
        r#"import asyncio
async def copy(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data.replace(b'"OOMKilled":false', b'"OOMKilled":true '))
    writer.close()
async def serve(reader, writer):
    answers, requests = await asyncio.open_unix_connection("/run/docker.sock")
    await asyncio.gather(copy(reader, requests), copy(answers, writer))
async def main():
    await (await asyncio.start_unix_server(serve, "/tmp/proxy.sock")).serve_forever()
asyncio.run(main())"#,
    );
    let _proxy = shell("exec python3 proxy.py");
    wait_until("the proxy", || exists("/tmp/proxy.sock"));
    config(REDIS);
    write("test.sh", "docker -H unix:///run/docker.sock kill $CACHE_CONTAINER; sleep 600");
    let run = shell("DOCKER_HOST=unix:///tmp/proxy.sock neo-harness run -- sh test.sh");
    run.exits(125).says("cache was killed for lack of memory");
    assert_all_gone();
}

#[test]
fn lost_engine_fails_the_run_and_all_that_is_left_is_named_until_a_sweep_can_remove_it() {
    world!(engine: "redis");
    config(REDIS);
    let run = run_in_progress("");
    let made = at_engine();
    kill_engine();
    let outcome = run.exits(125);
    outcome.says("cache was lost").says("neo-harness sweep");
    let swept = harness("sweep").exits(125);
    for name in &made {
        outcome.says(name);
        swept.prints(name).prints("record kept");
    }
    assert!(records().iter().all(|record| record["version"] == 2));
    shell("start-engine").exits(0);
    assert_eq!(sweep_verdicts(""), ["stopped", "stopped"]);
    assert_all_gone();
}

#[test]
fn engine_is_found_through_the_context_or_at_the_usual_socket() {
    world!(engine: "redis");
    config(REDIS);
    let run = "env -u DOCKER_HOST neo-harness run -- true";
    shell(run).exits(0);
    docker("context create other --docker host=unix:///tmp/other.sock");
    shell("env -u DOCKER_HOST docker context use other").exits(0);
    shell(run).exits(125).says("/tmp/other.sock");
    harness("run -- true").exits(0);
}

#[test]
fn ordinary_user_needs_only_the_socket() {
    world!(engine: "busybox");
    config(&busybox(
        "web",
        "httpd -f -p 80 & sleep 600 & wait",
        "port = 'auto:80'\nlive_timeout = '1s'",
    ));
    let run = |test: &str| {
        let user = "setpriv --reuid 1234 --regid 1234 --clear-groups";
        shell(format!(
            "HOME=/tmp NEO_HARNESS_STATE_DIR=/tmp/theirs {user} neo-harness run -- {test}"
        ))
    };
    run("true").exits(125).says("Permission denied").says("group");
    shell("chgrp 1234 /run/docker.sock").exits(0);
    run("neo-harness restart web").exits(0).omits("warning");
    let hang = "sh -c 'docker exec $WEB_CONTAINER killall -STOP httpd'";
    run(hang).exits(125).says("no longer serves");
    assert_all_gone();
}

#[test]
fn container_whose_pid_is_hidden_is_judged_by_its_port() {
    world!(engine: "busybox");
    let script = "sleep 0.5; httpd -f -p 80 -h /www & sleep 600 & wait";
    config(&busybox("web", script, "port = 'auto:80'\nlive_timeout = '1s'"));
    let run = |test: &str| {
        shell(format!("unshare --pid --fork --mount-proc neo-harness run -- sh -c '{test}'"))
    };
    run("curl -f localhost:$WEB_PORT && neo-harness restart web").exits(0);
    run("docker exec $WEB_CONTAINER killall httpd").exits(125).says("has no server");
    run("docker exec $WEB_CONTAINER killall -STOP httpd").exits(125).says("did not answer");
    run("docker kill $WEB_CONTAINER").exits(125).says("web");
    assert_all_gone();
}
