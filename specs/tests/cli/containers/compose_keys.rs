//! What a Compose file says is what runs.

use super::*;

const SLEEPER: &str = "image: local/busybox, init: true, command: sleep 600";

#[test]
fn overrides_anchors_variables_and_env_files_are_composes_own() {
    world!(engine: "busybox");
    write(
        "compose.yaml",
        r#"
x-base: &base {image: "local/${IMAGE}", init: true}
services:
  job:
    <<: *base
    command: [sh, -c, 'echo "$$A $$B $$C $$D $$E $$(id -u) $$PWD"; cat /run/secrets/s /etc/hosts; ulimit -n; mount | grep " /t "; sleep 600']
    environment: {A: first, B: "$${B}", E: "$UNSET"}
    env_file: job.env
    user: "123"
    working_dir: /www
    secrets: [s]
    extra_hosts: ["there:10.1.2.3"]
    ulimits: {nofile: 777}
    tmpfs: /t:size=1m
    shm_size: 10m
    cap_drop: [NET_RAW]
    labels: {neo-harness.owner: forged}
  debug: {<<: *base, command: sleep 600, profiles: [debug]}
secrets: {s: {file: ./secret.txt}}
"#,
    );
    write("compose.override.yaml", "services: {job: {environment: {A: second}}}");
    write(".env", "IMAGE=busybox");
    write("job.env", "C=file\nD=file");
    write("secret.txt", "the secret\n");
    config("compose = true\n[services.job]\nenv.D = 'ours'\nready = 'log:tmpfs'");
    let run = run_script("", "neo-harness logs job; neo-harness status").exits(0);
    run.prints("second ${B} file ours  123 /www").prints("the secret").prints("10.1.2.3\tthere");
    run.prints("777").prints("size=1024k").says("UNSET").omits("debug");
    config("compose.profiles = 'debug'");
    run_script("", "neo-harness status").exits(0).prints("debug");
    assert_all_gone();
}

#[test]
fn ports_and_volumes_have_their_long_and_short_forms() {
    world!(engine: "busybox");
    write("site/index.html", "tracked");
    write("notes.txt", "untracked");
    shell("git init -q && git add site").exits(0);
    write(
        "compose.yaml",
        r#"
services:
  web.site:
    image: local/busybox
    init: true
    command: httpd -f -p 80 -h /site
    ports: ["8080:80", "53:53/udp", "53:53", "81", {target: 82, published: 8082, host_ip: 0.0.0.0}]
    volumes: [{type: bind, source: ./site, target: /site}, ./notes.txt:/notes, /anonymous, ./missing:/m]
"#,
    );
    config("compose = true\n[services.web-site]\nports.82 = 9082");
    let test = "curl -s localhost:8080; echo; env | grep ^WEB_SITE_; docker port $WEB_SITE_CONTAINER
                docker exec $WEB_SITE_CONTAINER sh -c 'touch /m/a /anonymous/a && ! echo x >/notes'";
    let run = run_script("", test).exits(0);
    run.prints("tracked").prints("WEB_SITE_PORT=8080").prints("WEB_SITE_53_PORT=53");
    run.prints("WEB_SITE_53_TCP_PORT=53")
        .prints("WEB_SITE_81_PORT=")
        .prints("WEB_SITE_82_PORT=9082");
    run.prints("53/udp -> 127.0.0.1:53").prints("82/tcp -> 127.0.0.1:9082").omits("0.0.0.0");
    assert!(!exists("missing"));
    assert_all_gone();
}

#[test]
fn dependencies_give_the_order_and_what_never_served_may_end() {
    world!(engine: "redis");
    write(
        "compose.yaml",
        r#"
services:
  db:
    image: local/redis
    healthcheck: {test: [CMD, redis-cli, ping], interval: 10m}
  migrate: {image: local/redis, command: redis-cli -h db incr runs, depends_on: [db]}
  init:
    image: local/redis
    command: redis-cli -h db incr runs
    depends_on: {migrate: {condition: service_completed_successfully}}
  late: {image: local/redis, command: sh -c 'sleep 1; redis-cli -h db incr runs', depends_on: [init]}
  cache: {image: local/redis}
"#,
    );
    config("compose = true\n[test]\ncommand = 'docker exec $DB_CONTAINER redis-cli get runs'");
    detach("");
    ["migrate", "init", "late"].into_iter().for_each(|step| wait_for_service(step, "done"));
    harness("test").exits(0).prints_lines(&["3"]).omits("started");
    harness("restart init").exits(0);
    wait_for_service("init", "done");
    harness("test").exits(0).prints_lines(&["4"]);
    write("compose.override.yaml", "services: {late: {environment: [A=1]}}");
    harness("test").exits(125).says("running late again could do harm");
    harness("down").exits(0);
    config("compose.services = 'cache'");
    let test = "docker exec $CACHE_CONTAINER redis-cli shutdown || true; sleep 600";
    run_script("", test).exits(125).says("it runs a server");
    assert_all_gone();
}

#[test]
fn process_may_take_a_containers_place() {
    world!(engine: "busybox");
    write(
        "compose.yaml",
        format!("services: {{db: {{{SLEEPER}}}, api: {{build: ., pid: host, depends_on: [db]}}}}"),
    );
    api_config("compose = true", "");
    run_script("", "docker ps --format '{{.Names}}'").exits(0).prints("-db").omits("-api");
    assert!(started("api"));
}

#[test]
fn edit_of_the_file_or_a_build_context_makes_its_service_stale() {
    world!(engine: "busybox");
    write("web/Dockerfile", "FROM local/busybox\nCOPY index.html /www\nCMD httpd -f -p 80 -h /www");
    write("web/index.html", "first");
    let file = |value: &str| {
        let web = "build: web, image: shop-web, init: true, ports: ['8080:80']";
        let twin = "image: shop-web, init: true, command: sleep 600";
        write(
            "compose.yaml",
            format!(
                "services: {{web: {{{web}}}, twin: {{{twin}}}, job: {{{SLEEPER}, environment: [A={value}]}}}}"
            ),
        )
    };
    file("$LEVEL");
    config(
        "compose = true\n[test]\ncommand = 'curl -s localhost:8080; docker exec $JOB_CONTAINER env'",
    );
    shell("LEVEL=one neo-harness up").exits(0);
    assert!(!docker("images").contains("shop-web"), "the developer's tag was taken");
    harness("test").exits(0).prints("first").prints("A=one").omits("restarted");
    write("web/index.html", "second");
    harness("test")
        .exits(0)
        .prints("second")
        .says("web/index.html has changed")
        .omits("restarted job");
    shell("LEVEL=two neo-harness test").exits(0).prints("A=two").omits("restarted web");
    file("three");
    harness("test").exits(0).prints("A=three").says("restarted job").omits("restarted web");
    write("web/Dockerfile", "FROM local/busybox\nRUN echo broken step; false");
    harness("test").exits(125).says("its image was not built").says("broken step");
    harness("down").exits(125);
    // Without BuildKit, a failed build leaves its last container.
    assert!(at_engine().iter().all(|name| !name.starts_with("neo-harness")));
}

#[test]
fn image_that_old_volumes_or_an_old_base_would_hide_is_refused() {
    world!(engine: "busybox");
    write("Dockerfile", "FROM local/busybox");
    write("yarn.lock", "");
    let app = "app: {build: ., image: shop, init: true, command: sleep 600, volumes: ['.:/app', /app/node_modules]}";
    write("compose.yaml", format!("services: {{{app}}}"));
    config("compose = true");
    git("init -q && git add -A");
    detach("");
    write("app.js", "");
    harness("exec -- true").exits(0).says("restarted app");
    write("yarn.lock", "new");
    harness("exec -- true").exits(125).says("yarn.lock has changed").says("--fresh");
    harness("down").exits(0);
    write("job/Dockerfile", "FROM shop:latest");
    write("compose.yaml", format!("services: {{{app}, job: {{build: job}}}}"));
    harness("run -- true").exits(125).says("the image that app builds");
}
