//! Ready, and still serving after the test.

use super::*;

const SERVE: &str = "httpd -f -p 80 -h /www & wait";

#[test]
fn postgres_is_ready_only_after_its_init_scripts_and_keeps_its_data_through_a_restart() {
    world!(engine: "postgres");
    write("schema.sql", "SELECT pg_sleep(0.5); CREATE TABLE notes (body text);");
    config(
        "[services.db]\nimage = 'local/postgres'\nport = 'auto:5432'\nargs = ['-c', 'fsync=off']
         env = { POSTGRES_PASSWORD = 'test' }\nready = 'text:ready to accept connections'
         volumes = ['./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro']",
    );
    let test = "export PGPASSWORD=test PGHOST=127.0.0.1 PGPORT=$DB_PORT PGUSER=postgres
                psql -c \"INSERT INTO notes VALUES ('kept')\"
                neo-harness restart db
                psql -c 'TABLE notes'; neo-harness logs db";
    run_script("--strict", test).exits(0).prints("kept").prints("fast shutdown");
    assert_all_gone();
}

#[test]
fn proxy_is_not_taken_for_the_server() {
    world!(engine: "busybox");
    config(&busybox("web", "sleep 600 & wait", "port = 'auto:80'\nready = 'tcp'"));
    harness("run --ready-timeout 3s -- true").exits(125).says("has no server on its port 80");
    let more = "ports = { admin = 'auto:81' }\nready = 'tcp:${WEB_ADMIN_PORT}'";
    config(&busybox("web", "sleep 600 & wait", more));
    harness("run --ready-timeout 3s -- true").exits(125).says("has no server on its port 81");
    config(&busybox("web", "httpd -f -p 127.0.0.1:80 & wait", "port = 'auto:80'"));
    harness("run --ready-timeout 3s -- true").exits(125).says("listens only on 127.0.0.1:80");
    assert_all_gone();
}

#[test]
fn server_that_dies_or_hangs_inside_a_living_container_fails_the_run() {
    world!(engine: "busybox");
    let more = "port = 'auto:80'\nlive_timeout = '1s'";
    config(&busybox("web", "httpd -f -p 80 -h /www & sleep 600 & wait", more));
    run_script("", "curl -f localhost:$WEB_PORT").exits(0).omits("warning");
    for (signal, words) in [("KILL", "has no server"), ("STOP", "did not answer")] {
        let test = format!("docker exec $WEB_CONTAINER sh -c 'kill -{signal} $(pidof httpd)'");
        run_script("", &test).exits(125).says("no longer serves").says(words);
    }
    run_script("", "docker pause $WEB_CONTAINER").exits(125).says("is paused");
    assert_all_gone();
}

#[test]
fn death_in_the_tests_last_moment_fails_the_run() {
    world!(engine: "redis");
    config(&format!("{REDIS}live = false"));
    let pid = "$(docker inspect -f '{{.State.Pid}}' $CACHE_CONTAINER)";
    run_script("", &format!("kill -KILL {pid}")).exits(125).says("cache");
    assert_all_gone();
}

#[test]
fn healthcheck_is_tried_at_the_harnesss_pace_and_again_after_the_test() {
    world!(engine: "busybox");
    let check = "--health-cmd 'cat /tmp/well' --health-interval 10m";
    docker(format!("create --name draft {check} local/busybox && docker commit draft checked"));
    docker("rm draft");
    let service =
        busybox("job", "sleep 0.3; touch /tmp/well; sleep 600 & wait", "live_timeout = '1s'");
    config(&service.replace("local/busybox", "checked"));
    run_script("", "docker exec $JOB_CONTAINER cat /tmp/well").exits(0);
    let failed = run_script("", "docker exec $JOB_CONTAINER rm /tmp/well").exits(125);
    failed.says("fails its healthcheck with status 1").says("/tmp/well");
}

#[test]
fn containers_reach_each_other_by_name_and_an_unpublished_server_is_awaited() {
    world!(engine: "redis");
    config(
        "[services.cache]\nimage = 'local/redis'\nargs = ['redis-server', '--protected-mode', 'no']
         [services.seed]\nimage = 'local/redis'\nargs = ['redis-cli', '-h', 'cache', 'ping']
         oneshot = true\nafter = 'cache'
         [services.worker]\nimage = 'local/redis'\nargs = ['sleep', '600']\ngrace = '10ms'",
    );
    run_script("", "neo-harness logs seed").exits(0).prints("PONG");
    assert_all_gone();
}

#[test]
fn container_gets_only_its_own_variables_and_knows_the_host() {
    world!(engine: "busybox");
    write("own.env", "FROM_FILE=file\nHOME=/own\n");
    let more = "oneshot = true\nenv_file = 'own.env'\nenv = { URL = 'x${API_PORT}' }";
    api_config("env = { SHARED = 'top' }", &busybox("step", "env; cat /etc/hosts", more));
    let run = run_script("", "neo-harness logs step").exits(0);
    run.prints("FROM_FILE=file").prints("HOME=/own").prints("URL=x3000");
    run.prints("host.docker.internal").omits("SHARED").omits("NEO_HARNESS").omits("FIXTURE");
}

#[test]
fn ports_are_published_on_loopback_alone_and_a_lone_container_gets_no_network() {
    world!(engine: "busybox");
    config(&busybox("web", SERVE, "port = '8080:80'\nports = { dns = 'auto:53/udp', same = 81 }"));
    let run = run_script("", "docker port $WEB_CONTAINER; docker network ls").exits(0);
    run.prints("80/tcp -> 127.0.0.1:8080").prints("81/tcp -> 127.0.0.1:81");
    run.prints("53/udp -> 127.0.0.1:").omits("0.0.0.0").omits("neo-harness-");
}

#[test]
fn output_counts_as_any_services_does() {
    world!(engine: "busybox");
    let script = format!("trap 'echo panic: late >&2' HUP; echo token=abc; {SERVE}; wait");
    let ready = "ready = { log = 'token=(?<TOKEN>\\w+)', capture = true }";
    config(&busybox("web", &script, &format!("port = 'auto:80'\nfail_on = '^panic'\n{ready}")));
    let test = "echo got $WEB_TOKEN; neo-harness signal web HUP; sleep 600";
    run_script("", test).exits(125).prints("got abc").says("panic: late");
    config(&busybox("step", "seq 200000; exit 3", "oneshot = true"));
    fails_before_the_test("").says("status 3").says("200000");
}

#[test]
fn isolated_copies_each_have_their_own_container_on_one_fixed_port() {
    world!(engine: "redis");
    config("isolate = true\n[services.cache]\nimage = 'local/redis'\nport = 6379");
    let _developers = shell("exec redis-server --save ''");
    write(
        "test.sh",
        "redis-cli set owner $1; touch up-$1; until [ -e up-a -a -e up-b ]; do sleep 0.02; done
         neo-harness restart cache; redis-cli get owner | grep -x $1
         ! docker exec $CACHE_CONTAINER grep host.docker /etc/hosts",
    );
    let copies = ["a", "b"].map(|copy| harness(format!("run -- sh -e test.sh {copy}")));
    copies.into_iter().for_each(|copy| drop(copy.exits(0)));
    shell("redis-cli dbsize").exits(0).prints_lines(&["0"]);
    assert_all_gone();
}

#[test]
fn library_runs_a_container() {
    world!(engine: "redis");
    config(REDIS);
    shell(format!("library-host smoke.toml sh -c '{PING}'")).exits(0);
    assert_all_gone();
}
