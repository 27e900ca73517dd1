//! Mistakes that need no engine to be seen.

use super::*;

#[test]
fn mistake_is_an_error_with_its_line() {
    world!();
    for (keys, words) in [
        ("command = 'redis-server'", "goes in `args`"),
        ("cwd = '.'", "`cwd`, which cannot apply"),
        ("stop_command = 'true'", "`stop_command`, which cannot apply"),
        ("reuse = true", "`reuse`, which cannot apply"),
        ("ready = 'notify'", "cannot reach out"),
        ("port = 'auto:http'", "HOST:INSIDE"),
        ("port = '1:2:3'", "HOST:INSIDE"),
        ("volumes = './missing.sql:/a'", "missing.sql does not exist"),
        ("volumes = 'data:relative'", "must be absolute"),
        ("volumes = 'data:/a:z'", "must be absolute"),
        ("volumes = 'a/b:/a'", "begins with `.` or `/`"),
    ] {
        api_config("", &format!("[services.cache]\nimage = 'redis'\n{keys}"));
        refused("").says(words).says("smoke.toml:");
    }
    for image in ["", "-x", "a b", "../containers/x", "a?b"] {
        api_config("", &format!("[services.cache]\nimage = '{image}'"));
        refused("").says("no name of an image");
    }
    api_config("", "volumes = '/data'");
    refused("").says("goes with an `image`");
}

#[test]
fn missing_or_remote_engine_starts_nothing() {
    world!();
    api_config("", REDIS);
    refused("").says("cache is a container").says("/tmp/no-engine.sock").says("start Docker");
    shell("DOCKER_HOST=tcp://127.0.0.1:2375 neo-harness run -- true")
        .exits(125)
        .says("Unix socket");
    assert_nothing_left();
}

#[test]
fn stack_without_containers_touches_no_engine() {
    world!();
    let engine = std::os::unix::net::UnixListener::bind("/tmp/no-engine.sock").unwrap();
    api_config("", REDIS);
    passes("--only api");
    sweep("--all");
    engine.set_nonblocking(true).unwrap();
    assert!(engine.accept().is_err());
}
