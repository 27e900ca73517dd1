//! Following a command through the package scripts that it calls.

use std::path::{Path, PathBuf};

use super::package::{Package, glob};
use super::{Project, files};
use crate::init::text::shell::{self, Command};

/// Bounds the work on scripts that call each other.
const MOST_SCRIPTS: usize = 64;
/// What `Project::affords` counts for a command or a call, and for compiling a pattern.
const COMMAND_WORK: usize = 20;
const PATTERN_WORK: usize = 500;
const MANAGER_OPTIONS: &str = "--filter -F --workspace --prefix -C --dir --cwd";
const CONCURRENTLY_OPTIONS: &str = "-m --max-processes -n --names --name-separator -s --success \
    --hide --teardown --kill-signal --ks --kill-timeout -p --prefix -c --prefix-colors -l \
    --prefix-length -t --timestamp-format --restart-tries --restart-after --default-input-target";

/// A call of a package's script.
pub struct Call {
    pub package: Package,
    pub script: String,
    pub arguments: Vec<String>,
}

/// A command that is run in the end, and where.
pub struct Program {
    pub dir: PathBuf,
    pub command: Command,
}

impl Call {
    /// The script's text, with the arguments at its end.
    pub fn text(&self) -> String {
        let script = self.package.script(&self.script).unwrap_or("").to_owned();
        self.arguments.iter().fold(script, |text, word| text + " " + &shell::quote(word))
    }

    /// The name of its `pre` script, if it has one.
    pub fn hook(&self) -> Option<String> {
        Some(format!("pre{}", self.script)).filter(|name| self.package.script(name).is_some())
    }
}

impl Project {
    /// Every simple command that `text` leads to, the calls of scripts included.
    pub fn programs(&self, dir: &Path, text: &str) -> Vec<Program> {
        let (mut programs, mut budget) = (Vec::new(), MOST_SCRIPTS);
        self.follow(dir, text, &mut programs, &mut budget);
        programs
    }

    fn follow(&self, dir: &Path, text: &str, programs: &mut Vec<Program>, budget: &mut usize) {
        let Some(left) = budget.checked_sub(1).filter(|_| self.affords(text.len())) else { return };
        *budget = left;
        let mut dir = dir.to_owned();
        for command in shell::commands(text) {
            if let ("cd", [target]) = (command.program(), command.arguments()) {
                dir = files::join(&dir, target);
                continue;
            }
            if !self.affords(COMMAND_WORK + dir.as_os_str().len()) {
                return;
            }
            programs.push(Program { dir: dir.clone(), command: command.clone() });
            for text in self.tasks(&dir, &command) {
                self.follow(&dir, &text, programs, budget);
            }
            for call in self.calls(&dir, &command).into_iter().take(*budget) {
                if let Some(hook) = call.hook() {
                    self.follow(&call.package.dir, &self.manager.run(&hook), programs, budget);
                }
                self.follow(&call.package.dir, &call.text(), programs, budget);
            }
        }
    }

    /// The scripts that a package manager or turbo runs for this command.
    pub fn calls(&self, dir: &Path, command: &Command) -> Vec<Call> {
        let is_npm = command.program() == "npm";
        let has = |flags: &[&str]| command.words.iter().any(|word| flags.contains(&word.as_str()));
        let is_manager = ["npm", "pnpm", "yarn", "bun", "turbo"].contains(&command.program());
        if !(is_manager || (command.program() == "node" && has(&["--run"]))) {
            return Vec::new();
        }
        let npm_only = if is_npm { " -w" } else { "" };
        let operands = command.operands(&format!("{MANAGER_OPTIONS}{npm_only}"));
        let mut filter = command.option(&format!("--filter -F --workspace{npm_only}"));
        let mut is_recursive =
            command.program() == "turbo" || has(&["-r", "--recursive", "--workspaces", "-ws"]);
        let mut operands = operands.as_slice();
        match operands {
            ["workspace", name, rest @ ..] => (filter, operands) = (Some(*name), rest),
            ["workspaces", "foreach", rest @ ..] | ["workspaces", rest @ ..] => {
                (is_recursive, operands) = (true, rest);
            }
            _ => {}
        }
        let (["run" | "run-script", script, ..] | [script, ..]) = operands else {
            return Vec::new();
        };
        let after = command.arguments().iter().skip_while(|word| word != script).skip(1);
        let arguments: Vec<_> = after
            .skip_while(|it| is_npm && *it != "--")
            .filter(|it| *it != "--")
            .cloned()
            .collect();
        let packages = match filter {
            Some(_) if !self.affords(PATTERN_WORK + self.packages.len()) => Vec::new(),
            Some(filter) => {
                let filter = filter.trim_start_matches("./").trim_matches(['.', '^', '{', '}']);
                let Some(filter) = glob(filter, '\n') else { return Vec::new() };
                self.members().filter(|it| it.is_selected_by(&filter)).cloned().collect()
            }
            None if is_recursive => {
                let members = self.members().take_while(|_| self.affords(1 + arguments.len()));
                members.cloned().collect()
            }
            None => {
                let target = command.option("--prefix -C --dir --cwd").unwrap_or(".");
                Vec::from_iter(self.package(&files::join(dir, target)))
            }
        };
        let call =
            |package| Call { package, script: (*script).into(), arguments: arguments.clone() };
        packages.into_iter().filter(|it| it.script(script).is_some()).map(call).collect()
    }

    /// The one script that this command runs, if it is a script of the package in `dir`.
    pub fn local_call(&self, dir: &Path, command: &Command) -> Option<Call> {
        let [call] = <[Call; 1]>::try_from(self.calls(dir, command)).ok()?;
        (call.package.dir == dir).then_some(call)
    }

    /// The commands that concurrently or npm-run-all runs, with their shorthand written out.
    pub fn tasks(&self, dir: &Path, command: &Command) -> Vec<String> {
        match command.program() {
            "concurrently" | "conc" => {
                let expand = |task: &str| match task.split_once(':') {
                    Some(("npm" | "pnpm" | "yarn" | "bun" | "node", script)) => {
                        self.matching_scripts(dir, script, '\n')
                    }
                    _ => vec![task.to_owned()],
                };
                command.operands(CONCURRENTLY_OPTIONS).into_iter().flat_map(expand).collect()
            }
            "run-s" | "run-p" | "npm-run-all" | "npm-run-all2" => {
                let tasks = command.operands("--max-parallel --npm-path").into_iter();
                tasks.flat_map(|task| self.matching_scripts(dir, task, ':')).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The commands for a task such as `build`, `serve:*(!slow)` or `test -- --bail`.
    fn matching_scripts(&self, dir: &Path, task: &str, separator: char) -> Vec<String> {
        let (pattern, arguments) = task.split_at(task.find(' ').unwrap_or(task.len()));
        let (pattern, left_out) = pattern.split_once("(!").unwrap_or((pattern, ""));
        let left_out = left_out.trim_end_matches(')');
        let package = self.affords(PATTERN_WORK).then(|| self.package(dir)).flatten();
        let Some((glob, package)) = package.and_then(|it| Some((glob(pattern, separator)?, it)))
        else {
            return Vec::new();
        };
        let names = package.script_names().take_while(|_| self.affords(1));
        let names = names.filter(|it| glob.is_match(it) && self.affords(COMMAND_WORK + task.len()));
        let names = names.filter(|name| left_out.is_empty() || !name.contains(left_out));
        names.map(|name| self.manager.run(name) + &arguments.replace(" {@}", "")).collect()
    }

    /// The text with more arguments for `program`, if arguments at its end would reach that.
    pub fn with_arguments(
        &self,
        dir: &Path,
        text: &str,
        program: &str,
        more: &str,
    ) -> Option<String> {
        let last_of = |text: &str| {
            shell::commands(text).pop().filter(|last| text.trim_end().ends_with(&last.text))
        };
        let last = last_of(text)?;
        let receiver = match self.calls(dir, &last).as_slice() {
            [call] if last.program() != "turbo" => last_of(&call.text())?,
            _ => last.clone(),
        };
        let needs_dashes = ["npm", "node"].contains(&last.program())
            && !last.words.iter().any(|word| word == "--");
        let dashes = if needs_dashes { " --" } else { "" };
        (receiver.tool().program() == program)
            .then(|| format!("{}{dashes} {more}", text.trim_end()))
    }
}

impl Program {
    /// The program and its arguments, for matching.
    pub fn line(&self) -> String {
        self.command.tool().line()
    }
}
