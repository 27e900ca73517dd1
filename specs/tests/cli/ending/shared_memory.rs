//! The shared memory that SIGKILL leaves behind.

use neo_harness_specs::*;

use crate::common::*;

const LEFT: &str = "to remove it: ";

/// Runs a script with shared memory of its own. It fails if any command does.
fn privately(script: &str) -> Outcome {
    mount_tmpfs("/dev/shm", "mode=1777");
    write("private.sh", script);
    shell("unshare --ipc sh -e private.sh").exits(0)
}

/// It maps the files `own` and `shared`, and outlasts SIGINT.
fn mapping_service() {
    write(
        "map.py",
        "import mmap, os, signal, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
files = [os.open('/dev/shm/' + name, os.O_CREAT | os.O_RDWR) for name in sys.argv[1:]]
maps = [os.ftruncate(file, 8) or mmap.mmap(file, 8) for file in files]
print('mapped', flush=True)
time.sleep(600)",
    );
    let service = "command = 'python3 map.py own shared'\nready = 'text:mapped'\ngrace = '50ms'";
    config(&format!("[services.api]\n{service}"));
}

#[test]
fn killed_postgres_is_named_with_the_command_that_cleans_up() {
    world!(root);
    script("pg", include_str!("../../../healthy/pg"));
    let command = "./pg postgres -D data --unix_socket_directories= --fsync=off";
    let ready = "text:ready to accept connections";
    config(&format!("[services.db]\ncommand = '{command}'\nport = 5432\nready = '{ready}'"));
    privately(&format!(
        "./pg initdb --no-sync --no-locale data >/dev/null
        neo-harness run -- true 2>polite
        neo-harness up >/dev/null
        neo-harness stop --kill db 2>killed
        neo-harness down 2>ended
        ls /dev/shm >before
        eval \"$(sed -n 's/.*{LEFT}//p' killed)\"
        ls /dev/shm >after
        tail -n +2 /proc/sysvipc/shm >>after"
    ));
    assert!(!read("polite").contains(LEFT));
    assert!(read("killed").contains("ipcrm -m") && read("ended").contains("ipcrm -m"));
    assert!(read("before").contains("PostgreSQL"));
    assert_eq!(read("after"), "");
    assert_nothing_left();
}

#[test]
fn forced_stop_names_only_what_nobody_else_has_mapped() {
    world!();
    mapping_service();
    let bystander = "mkfifo said; python3 map.py shared >said & read line <said";
    privately(&format!("{bystander}; neo-harness run {PASSING_TEST}; kill $!"))
        .says("rm -f '/dev/shm/own'")
        .omits("/dev/shm/shared");
}

#[test]
fn sweep_names_it_too() {
    world!();
    mount_tmpfs("/dev/shm", "mode=1777");
    mapping_service();
    crash(run_in_progress(""));
    harness("sweep").exits(0).prints(LEFT).prints("/dev/shm/own");
}
