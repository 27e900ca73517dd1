//! A Compose file beside the developer's own stack of it.

use super::*;

const FILE: &str = r#"
name: shop
services:
  db:
    image: local/redis
    container_name: shop_db
    restart: always
    ports: ["6379:6379"]
    volumes: ["data:/data", "./dumps:/dumps"]
    networks: [back]
  files:
    image: local/redis
    command: [redis-server, --protected-mode, "no", --dir, /files]
    volumes: ["./files:/files"]
    networks: [back]
volumes: {data: {name: shop_data}}
networks: {back: {name: shop_back}}
"#;
const SPOIL: &str = "docker exec $DB_CONTAINER sh -c \"redis-cli flushall; redis-cli save; \
                     redis-cli -h files save; echo spoilt >/dumps/a\"";

/// Returns a way to see all of its data.
fn developers_stack_is_up() -> impl Fn() -> String {
    write("compose.yaml", FILE);
    write("dumps/.gitkeep", "");
    write("dumps/a", "theirs");
    shell("git init -q && git add compose.yaml dumps/.gitkeep").exits(0);
    docker("compose up --detach");
    wait_until("their server", || {
        shell("redis-cli set owner developer | grep OK").status().success()
    });
    shell("redis-cli save").exits(0);
    let files = "find dumps files /run/docker-data/volumes/shop_data -type f | sort | xargs md5sum";
    move || shell(files).exits(0).stdout
}

#[test]
fn ten_copies_run_beside_the_developers_stack_and_leave_it_as_it_was() {
    world!(engine: "redis");
    let data = developers_stack_is_up();
    let all = || {
        (
            data(),
            at_engine(),
            docker(
                "inspect shop_db shop-files-1 shop_back shop_data -f '{{.Name}} {{json .}}' | tr '][{},' '\n' | sort",
            ),
        )
    };
    let before = all();
    config("compose = true\nisolate = true");
    write(
        "test.sh",
        format!(
            "[ $(redis-cli dbsize) = 0 ]; redis-cli set owner $1; touch up-$1
             until [ $(ls up-* | wc -l) = 10 ]; do sleep 0.1; done; touch all-up
             redis-cli get owner | grep -x $1
             docker exec $FILES_CONTAINER redis-cli -h shop_db get owner | grep -x $1; {SPOIL}"
        ),
    );
    let copies =
        Vec::from_iter((0..10).map(|copy| harness(format!("run -- sh -e test.sh {copy}"))));
    // On a busy machine, each container may take its time.
    let count = |list: &str| docker(list).lines().count();
    (3..=22).for_each(|wanted| {
        wait_until("one more container", || count("ps -aq") >= wanted || exists("all-up"))
    });
    (3..=22).for_each(|wanted| {
        wait_until("one more to run", || count("ps -q") >= wanted || exists("all-up"))
    });
    for copy in copies {
        copy.exits(0).says("a new volume for dumps");
    }
    assert_eq!(all(), before);
    shell("redis-cli get owner").exits(0).prints("developer");
}

#[test]
fn no_kill_leaves_anything_or_touches_the_developers_stack() {
    world!(engine: "redis");
    let data = developers_stack_is_up();
    // Their own servers would save as the engine stops them.
    let stop_saving = || {
        for server in ["shop_db", "shop-files-1"] {
            let order = format!("docker exec {server} redis-cli config set save '' | grep -q OK");
            wait_until(server, || shell(&order).status().success());
        }
    };
    let before = data();
    config("compose = true\n[services.db]\nport = 'auto'");
    campaign::play(SPOIL, stop_saving);
    assert_eq!(data(), before);
}

#[test]
fn port_that_the_developer_holds_is_never_tested_against() {
    world!(engine: "redis");
    let _ = developers_stack_is_up();
    config("compose = true");
    harness("run -- true").exits(125).says("port 6379 is already in use");
    let moved = "compose = true\n[services.db]\nport = 'auto'\n";
    config(moved);
    write(".env.example", "A=redis://localhost:6379");
    harness("run -- true").exits(0);
    for value in
        ["REDIS_URL=redis://localhost:6379/0", "REDIS_URL=redis://127.0.0.1", "REDIS_PORT=6379"]
    {
        write(".env.test", value);
        harness("run -- true")
            .exits(125)
            .says(".env.test still names the port 6379")
            .says("${DB_PORT}");
    }
    write(".env.test", "");
    write("backend/.env", "not a line\nexport REDIS_PORT='6379' # ours");
    config(&format!("{moved}[test.env]\nREDIS_PORT = '1'\n[services.job]\ncommand = 'sleep 600'"));
    harness("run -- true").exits(125).says("backend/.env still names");
    config(&format!("{moved}[env]\nREDIS_PORT = '${{DB_PORT}}'"));
    run_script("", "redis-cli -p $REDIS_PORT dbsize").exits(0).prints_lines(&["0"]);
}

#[test]
fn what_cannot_be_made_private_is_refused_with_a_cure() {
    world!(engine: "busybox");
    let file = |keys: &str| {
        let top = "volumes: {vol: {external: true}}\nnetworks: {n: {external: true}}\nsecrets: {s: {environment: S}}";
        write(
            "compose.yaml",
            format!(
                "{top}\nservices: {{ok: {{image: local/busybox}}, a: {{image: local/busybox, {keys}}}}}"
            ),
        )
    };
    write("app.db", "");
    write("app.py", "");
    git("init -q && git add app.py");
    for (keys, words, cure) in [
        ("volumes: ['vol:/v']", "external volume vol", "volumes = 'vol:/v'"),
        ("volumes: ['/run/docker.sock:/s']", "docker.sock", "volumes = '/run/docker.sock:/s'"),
        ("volumes: ['./app.db:/a']", "your own data", "volumes = './app.db:/a:ro'"),
        ("volumes: ['.:/a']", "app.db for writing", "volumes = '.:/a'"),
        ("security_opt: [seccomp=a.json]", "seccomp", ""),
        ("secrets: [s]", "no `file`", "volumes = './app.db:/run/secrets/s:ro'"),
        ("networks: [n]", "external network n", ""),
        ("network_mode: host", "network_mode: host", ""),
        ("pid: host", "`pid`", ""),
        ("deploy: {replicas: 2}", "`deploy.replicas`", ""),
    ] {
        file(keys);
        config("compose = true");
        harness("check").exits(1).prints(words).prints("smoke.toml:1");
        match cure {
            "" => config("compose.services = ['ok']"),
            _ => config(&format!("compose = true\n[services.a]\n{cure}")),
        }
        harness("check").exits(0);
    }
    write("smoke.yaml", "services: {a: {deploy: !reset null}}");
    config("compose = ['compose.yaml', 'smoke.yaml']");
    harness("run -- true").exits(0);
    assert_all_gone();
}

#[test]
fn invalid_file_and_missing_compose_start_nothing() {
    world!(engine: "busybox");
    api_config("compose = true", "");
    refused("").says("Compose says: no configuration file");
    write("compose.yaml", "services: {a: {image: x, prots: []}}");
    refused("").says("Compose says").says("prots");
    script("bin/docker", "echo \"docker: 'compose' is not a docker command.\" >&2; exit 1");
    for path in ["$PWD/bin:/tmp/bin", "/tmp/bin"] {
        shell(format!("PATH={path} neo-harness run -- true"))
            .exits(125)
            .says("install Docker's client");
    }
    assert!(!started("api"));
}

#[test]
fn stop_command_that_would_delete_the_developers_volumes_is_an_error() {
    world!();
    script("bin/docker", "true");
    let stack = |top: &str, down: &str| {
        let step = format!(
            "[services.up]\ncommand = 'docker compose up --wait'\noneshot = true\nstop_command = {down}"
        );
        api_config(&format!("path = 'bin'\n{top}"), &step)
    };
    for down in ["'docker compose down --volumes'", "['docker-compose', '-f', 'a', 'down', '-v']"] {
        stack("", down);
        refused("").says("would delete the volumes").says("compose = true").says("-p");
    }
    for (top, down) in [
        ("", "'docker compose down'"),
        ("", "'docker compose -p x down -v'"),
        ("", "'COMPOSE_PROJECT_NAME=x docker compose down -v'"),
        ("env.COMPOSE_PROJECT_NAME = 'x'", "'docker compose down -v'"),
    ] {
        stack(top, down);
        passes("").says("use `compose` instead");
    }
    api_config("path = 'bin'", "[services.db]\ncommand = 'docker run -d redis'\noneshot = true");
    passes("").says("use `image` instead");
}

#[test]
fn reader_of_a_data_directory_sees_the_runs_and_a_nested_worktree_keeps_its_code() {
    world!(engine: "busybox");
    write("code.txt", "code\n");
    write(
        "compose.yaml",
        "services:
           seed: {image: local/busybox, command: sh -c 'sleep 0.5; echo ours >/d/a', volumes: [./data:/d]}
           reader: {image: local/busybox, init: true, command: sleep 600, volumes: ['./data:/d:ro', '.:/app']}",
    );
    config(
        "compose = true\n[test]\ncommand = 'docker exec $READER_CONTAINER cat /d/a /app/code.txt'",
    );
    add_worktree("/tmp/checkout/.worktrees/other");
    write(".worktrees/other/data/a", "theirs\n");
    shell("cd .worktrees/other && neo-harness run").exits(0).prints_lines(&["ours", "code"]);
}
