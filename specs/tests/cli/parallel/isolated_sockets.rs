//! An isolated run does not reach the host's databases through their usual Unix sockets.

use neo_harness_specs::*;

const USER: &str = "setpriv --reuid 1234 --regid 1234 --clear-groups";
const SOCKET: &str = "/run/postgresql/.s.PGSQL.5432";
const PSQL: &str = "psql -U nobody -c 'select 1'";

/// Turns each client away in PostgreSQL's protocol, with its own name.
const SERVER: &str = r"import os, socket, struct, sys
name, path = sys.argv[1:]
server = socket.socket(socket.AF_UNIX)
server.bind(path)
os.chmod(path, 0o777)
server.listen()
print('listening', flush=True)
while True:
    with server.accept()[0] as client:
        if client.recv(1000):
            fields = b'SFATAL\0C28000\0Mthis is %s\0\0' % name.encode()
            client.sendall(b'E' + struct.pack('!I', len(fields) + 4) + fields)";

/// Mounts are shared, as under systemd, so a careless cover would spread.
fn host() {
    mount_tmpfs("/run", "mode=755");
    shell("mkdir /run/postgresql /run/mysqld && mount --make-shared /run").exits(0);
    write("/tmp/server.py", SERVER);
}

fn stranger_at(path: &str) -> Job {
    let stranger = shell(format!("exec python3 /tmp/server.py stranger {path}"));
    stranger.shows("listening");
    stranger
}

fn each_copy_has_its_own(prefix: &str) {
    host();
    let _stranger = stranger_at(SOCKET);
    let run = |arguments: String| shell(format!("exec {prefix} neo-harness {arguments}"));
    run(format!("run --isolate -- {PSQL}")).exits(2).says("No such file").omits("stranger");
    config(&format!(
        "isolate = true
[services.db]
command = 'exec python3 /tmp/server.py $NEO_HARNESS_RUN {SOCKET}'
ready = 'log:listening'
[test]
command = \"{PSQL}\""
    ));
    write("below/file", "");
    for copy in [(); 2].map(|()| run("up --json".into()).exits(0).json()) {
        let (id, own) = (text(&copy["run"]), format!("this is {}", text(&copy["run"])));
        let exec = format!("{prefix} neo-harness exec --run {id} --");
        shell(format!("{exec} {PSQL}")).exits(2).says(&own);
        shell(format!("NEO_HARNESS_RUN={id} {prefix} neo-harness test")).exits(2).says(&own);
        shell(format!("cd below && {exec} cat file")).exits(0);
    }
    shell(PSQL).exits(2).says("this is stranger");
    run("down --all".into()).exits(0);
}

#[test]
fn psql_meets_its_own_copys_server() {
    world!();
    each_copy_has_its_own("");
}

#[test]
fn psql_meets_its_own_copys_server_for_an_ordinary_user() {
    world!(root);
    each_copy_has_its_own(USER);
}

#[test]
fn served_sockets_in_tmp_are_hidden_and_a_dead_one_can_be_replaced() {
    world!();
    host();
    let hidden = ["/tmp/mysql.sock", "/tmp/.s.PGSQL.5433", "/run/mysqld/mysqld.sock"];
    let _strangers = hidden.map(stranger_at);
    stranger_at("/tmp/.s.PGSQL.5434").end_with(SIGKILL);
    detach("--isolate --start 'exec fixture api'");
    for path in hidden {
        harness(format!("exec -- test -S {path}")).exits(1);
        shell(format!("test -S {path}")).exits(0);
    }
    harness("exec -- rm /tmp/.s.PGSQL.5434").exits(0);
    harness("down").exits(0);
}

#[test]
fn server_in_host_ports_keeps_its_socket() {
    world!();
    host();
    let _strangers = [SOCKET, "/run/postgresql/.s.PGSQL.5433"].map(stranger_at);
    config("isolate = true\nhost_ports = [5432]");
    harness(format!("run -- {PSQL}")).exits(2).says("this is stranger");
    harness(format!("run -- {PSQL} -p 5433")).exits(2).omits("this is stranger");
}

#[test]
fn where_mounts_are_denied_only_a_server_is_in_the_way() {
    world!();
    host();
    let run = "strace -o /dev/null -e trace=mount -e inject=mount:error=EACCES neo-harness run --isolate -- true";
    shell(run).exits(0);
    let _stranger = stranger_at(SOCKET);
    shell(run).exits(125).says("/run/postgresql").says("host_ports");
}
