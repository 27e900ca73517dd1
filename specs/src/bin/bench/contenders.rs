//! One job for every tool: start tiny servers, wait until each accepts, run `true`, stop them.

use std::process::{Command, Stdio};

use anyhow::Result;

use crate::lab::{self, Lab};

/// Bash that returns once every port in `$@` accepts.
const AWAIT_PORTS: &str =
    r#"for port; do until : <>"/dev/tcp/127.0.0.1/$port"; do sleep 0.001; done 2>/dev/null; done"#;

/// The same as most scripts have it: each try in a subshell, with a longer pause.
const AWAIT_PORTS_PLAINLY: &str =
    r#"for port; do until (: >"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do sleep 0.01; done; done"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Floor,
    Harness,
    Bash,
    TunedBash,
    Honcho,
    Concurrently,
    StartServerAndTest,
}

impl Contender {
    /// Those that need no installing.
    pub const AT_HAND: [Self; 4] = [Self::Floor, Self::Harness, Self::Bash, Self::TunedBash];
    pub const PEERS: [Self; 3] = [Self::Honcho, Self::Concurrently, Self::StartServerAndTest];

    pub fn name(self) -> &'static str {
        match self {
            Self::Floor => "floor",
            Self::Harness => "neo-harness",
            Self::Bash => "bash with trap",
            Self::TunedBash => "bash with trap, tuned",
            Self::Honcho => "honcho",
            Self::Concurrently => "concurrently with wait-on",
            Self::StartServerAndTest => "start-server-and-test",
        }
    }

    /// The command that does the job with `count` servers, with its files written.
    pub fn job(self, lab: &Lab, count: u16) -> Result<Command> {
        let server = lab.server().display().to_string();
        let ports: Vec<String> = lab::ports(count).map(|port| port.to_string()).collect();
        let each = |text: &dyn Fn(&String) -> String| ports.iter().map(text).collect::<Vec<_>>();
        let addresses = each(&|port| format!("tcp:127.0.0.1:{port}"));
        let node_bin = lab.peers.join("node/node_modules/.bin");

        let mut command;
        match self {
            Self::Harness => return lab.run(&lab.servers(count), lab::TRUE),
            Self::Floor => {
                command = lab.command(lab.programs.join("floor"));
                command.arg(&server).args(&ports);
            }
            Self::Bash | Self::TunedBash => {
                let wait = if self == Self::Bash { AWAIT_PORTS_PLAINLY } else { AWAIT_PORTS };
                let script = format!(
                    r#"trap 'kill $(jobs -p); wait' EXIT
                    for port; do "$0" "$port" & done
                    {wait}
                    /bin/true"#
                );
                command = lab.command("/bin/bash");
                command.args(["-c", &script, &server]).args(&ports);
            }
            Self::Honcho => {
                // It has no readiness of its own, and stops everything when one process ends.
                let services = each(&|port| format!("s{port}: exec '{server}' {port}\n")).concat();
                let test = format!("test: bash await-ports {} && /bin/true\n", ports.join(" "));
                lab.write("await-ports", AWAIT_PORTS)?;
                lab.write("Procfile", &(services + &test))?;
                command = lab.command(lab.peers.join("python/bin/honcho"));
                command.arg("start");
            }
            Self::Concurrently => {
                let wait_on = node_bin.join("wait-on");
                let test = format!("{wait_on:?} {} && /bin/true", addresses.join(" "));
                command = lab.command(node_bin.join("concurrently"));
                command.args(["--kill-others", "--success", "first"]);
                command.args(each(&|port| format!("exec '{server}' {port}")));
                command.arg(test).stderr(Stdio::null());
            }
            Self::StartServerAndTest => {
                // It takes at most two commands, so a shell starts the servers. They are stopped by
                // SIGINT, which a background job would ignore.
                let jobs = each(&|port| format!("env --default-signal '{server}' {port} & "));
                let start = jobs.concat() + "wait";
                command = lab.command(node_bin.join("start-server-and-test"));
                command.args([&start, &addresses.join("|"), "/bin/true"]);
            }
        }
        Ok(command)
    }
}
