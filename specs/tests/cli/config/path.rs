//! Directories that come first on `PATH`.

use neo_harness_specs::*;

use crate::common::*;

fn tools(dirs: &[&str]) {
    dirs.iter().for_each(|dir| script(&format!("{dir}/tool"), &format!("echo {dir}")));
}

#[test]
fn childs_own_directories_come_before_the_shared_ones_and_all_else() {
    world!();
    tools(&["own", "shared", "second", "node_modules/.bin", "sub/shared"]);
    config(
        "path = ['missing', 'shared', 'second']
         services.a = { command = 'tool >a', oneshot = true, path = '${DIR}', env.DIR = 'own' }
         services.b = { command = 'tool >../b', oneshot = true, cwd = 'sub', env.PATH = '/bin' }
         tests.own = { command = ['tool'], path = ['own'] }",
    );
    harness("run -- tool").exits(0).prints_lines(&["shared"]);
    assert_eq!([read("a"), read("b")], ["own\n", "shared\n"]);
    harness("test own").exits(0).prints_lines(&["own"]);
}

#[test]
fn exec_and_the_exports_have_them_too() {
    world!();
    tools(&["shared", "node_modules/.bin"]);
    script("callers/other", "echo other");
    api_config("path = 'shared'", "[tests.a]\ncommand = 'tool'");
    detach("");
    let exec = "PATH=$PWD/callers:$PATH neo-harness exec -- sh -c 'tool; other'";
    shell(exec).exits(0).prints_lines(&["shared", "other"]);
    harness("test a").exits(0).prints_lines(&["shared"]);
    shell("eval \"$(neo-harness env)\"; tool").exits(0).prints_lines(&["shared"]);
}

#[test]
fn what_cannot_be_a_directory_on_path_is_refused() {
    world!();
    for (dir, words) in [("a:b", "as a list"), ("", "empty"), ("~/bin", "${HOME}")] {
        api_config(&format!("path = ['{dir}']"), "");
        refused("").says("smoke.toml:1").says(words);
    }
}
