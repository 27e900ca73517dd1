//! A package script that starts servers and tests them: finding it, with its steps and variables.

use crate::init::draft::{Draft, Port, Service, Test, literal};
use crate::init::project::{Call, Package, Project, here};
use crate::init::servers::Server;
use crate::init::test_choice::is_usable;
use crate::init::text::shell::{self, Command};
use crate::init::text::{address, pattern};

/// Bounds the work on scripts that call each other.
const MOST_COMMANDS: usize = 64;

/// Reads the first of these commands as one tool's form. It returns how many of them it used.
pub type Reader = fn(&mut ScriptStack<'_>, &[Command]) -> Option<usize>;

pub struct ScriptStack<'a> {
    pub project: &'a Project,
    pub package: &'a Package,
    pub draft: Draft,
    /// The step that the servers follow, if any.
    pub last_step: Vec<String>,
    /// Whether the script's name says that it is a test.
    pub is_named_as_test: bool,
}

/// The draft of the best such script. One whose test waits for a person gives only its servers.
pub fn find(project: &Project, readers: &[Reader]) -> Option<Draft> {
    let package = project.root()?;
    let mut names: Vec<_> = package.script_names().collect();
    let rank = |name: &str| ["smoke", "e2e", "ci", "test"].map(|word| !name.contains(word));
    names.sort_by_key(|name| rank(name));
    let drafts = names.into_iter().filter_map(|name| read(project, package, name, readers));
    // Of two scripts with the same test, the one that calls the other also has the steps.
    let drafts: Vec<_> = drafts.collect();
    let best = drafts.iter().find(|draft| draft.test.is_some()).or(drafts.first())?;
    let command_of = |draft: &Draft| draft.test.as_ref().map(|test| test.command.clone());
    let (command, last) = (command_of(best), best.services.last()?.command.clone());
    let is_same = |it: &Draft| {
        command_of(it) == command && it.services.last().is_some_and(|it| it.command == last)
    };
    let builds =
        |draft: &Draft| draft.services.iter().any(|it| it.oneshot && it.name.contains("build"));
    drafts.into_iter().filter(is_same).min_by_key(|draft| !builds(draft))
}

fn read(project: &Project, package: &Package, name: &str, readers: &[Reader]) -> Option<Draft> {
    let leads_to_a_stack = |text: &str| {
        let tool = pattern!(r"^(?:start-server-and-test|start-test|server-test|wait-on) ");
        project.programs(here(), text).iter().any(|program| tool.is_match(&program.line()))
    };
    let whole = project.manager.run(name);
    if !leads_to_a_stack(&whole) {
        return None;
    }
    let is_named_as_test = is_test_name(name);
    let (draft, last_step) = (Draft::default(), Vec::new());
    let mut stack = ScriptStack { project, package, draft, last_step, is_named_as_test };
    let mut commands = shell::commands(&whole);
    for _ in 0..MOST_COMMANDS {
        let first = commands.first()?.clone();
        let is_step = first.operator != "&" && !leads_to_a_stack(&first.text);
        if first.words.is_empty() || (!is_step && first.operator != "&") {
            stack.take_variables(&first)?;
        }
        if let Some(used) = readers.iter().find_map(|read| read(&mut stack, &commands)) {
            return Some(stack.finish(name, &commands[used..]));
        }
        let inner = match first.program() {
            "" => String::new(),
            "cd" | "." | "source" => return None,
            _ if is_step => {
                let length =
                    commands.iter().position(|it| !["||", "|"].contains(&it.operator))? + 1;
                stack.add_step(&shell::join(&commands[..length]));
                commands.drain(1..length);
                String::new()
            }
            _ => stack.written_out(&first)?,
        };
        let mut inner = shell::commands(&inner);
        if let Some(last) = inner.last_mut() {
            last.operator = first.operator;
        }
        commands.splice(..1, inner);
    }
    None
}

pub fn is_test_name(name: &str) -> bool {
    pattern!(r"test|e2e|smoke|spec|integration|cypress|playwright|\b(?:ci|cy)\b").is_match(name)
}

impl ScriptStack<'_> {
    /// What a script's call, or `run-s`, does, as shell text.
    fn written_out(&self, command: &Command) -> Option<String> {
        if let Some(call) = self.project.local_call(here(), command) {
            let hook = call.hook().map(|hook| self.project.manager.run(&hook) + " && ");
            return Some(hook.unwrap_or_default() + &call.text());
        }
        let line = command.line();
        if line.starts_with("npm-run-all")
            && let Some(at) = command.words.iter().position(|it| it == "-p" || it == "--parallel")
        {
            let quoted = |words: &[String]| {
                words.iter().map(|it| shell::quote(it)).collect::<Vec<_>>().join(" ")
            };
            return Some(format!(
                "run-s {} && run-p {}",
                quoted(&command.words[1..at]),
                quoted(&command.words[at + 1..])
            ));
        }
        let is_serial = line.starts_with("run-s") || line.starts_with("npm-run-all");
        is_serial.then(|| self.project.tasks(here(), command).join(" && "))
    }

    fn take_variables(&mut self, command: &Command) -> Option<()> {
        for assignment in &command.assignments {
            let value = match assignment.is_literal {
                true => literal(&assignment.value),
                false if assignment.value.contains("$(") || assignment.value.contains('`') => {
                    return None;
                }
                false => {
                    shell::substitute(&assignment.value, |name, default| match self.known(name) {
                        Some(value) => value,
                        None if name.contains("PORT") && default.is_some() => {
                            default.unwrap_or("").to_owned()
                        }
                        None => format!("${{{name}:-{}}}", default.unwrap_or("")),
                    })
                }
            };
            self.draft.env.insert(assignment.name.clone(), value);
        }
        self.draft.env_files.extend(command.env_files.iter().cloned());
        Some(())
    }

    fn known(&self, name: &str) -> Option<String> {
        self.draft.env.get(name).cloned().or_else(|| Some(literal(&self.package.variable(name)?)))
    }

    /// An address with its variables filled in. The children get the same values.
    pub fn address(&mut self, text: &str) -> String {
        shell::substitute(text, |name, default| {
            if let Some(value) = self.known(name) {
                return value;
            }
            let Some(value) = default.or(name.contains("PORT").then_some("3000")) else {
                if self.draft.env_files.is_empty() {
                    self.draft
                        .user_steps
                        .push(format!("set {name}, which the script's address uses"));
                }
                return format!("${{{name}}}");
            };
            self.draft
                .notes
                .push(format!("guess: {name} is {value}, for the servers and the test alike"));
            self.draft.env.insert(name.to_owned(), literal(value));
            literal(value)
        })
    }

    fn add_step(&mut self, command: &str) {
        if command == "run-s" {
            return;
        }
        let step =
            Service::step(&self.script_in(command).unwrap_or("prepare".into()), command, here());
        let after = std::mem::take(&mut self.last_step);
        self.last_step = vec![self.draft.add(Service { after, ..step })];
    }

    /// The script of this package that the text is a call of.
    pub fn call_in(&self, text: &str) -> Option<Call> {
        let [command] = <[Command; 1]>::try_from(shell::commands(text)).ok()?;
        self.project.local_call(here(), &command)
    }

    fn script_in(&self, text: &str) -> Option<String> {
        self.call_in(text).map(|call| call.script)
    }

    /// A server that follows the steps, and is named for its script.
    pub fn server(&self, command: &str, ready: Vec<String>) -> Service {
        let script = self.script_in(command).unwrap_or_default();
        let generic = pattern!(r"^(?:start|dev|serve|preview)(?:[:_-]|$)");
        let name = generic.replace(&script, "");
        let name = if name.is_empty() { "web" } else { &name };
        let mut service =
            Service { ready, after: self.last_step.clone(), ..Service::new(name, command, here()) };
        // `port` sets PORT, which several programs in one command cannot share.
        if let [port] = service.checked_ports()[..]
            && !Server::of(self.project, here(), command).is_several
            && service.ready.iter().all(|probe| address::port_of(probe).is_some())
        {
            service.port = Port::Fixed(port);
        }
        service
    }

    pub fn set_test(&mut self, command: &str) {
        self.draft.test = is_usable(self.project, here(), command).then(|| Test::new(command));
    }

    fn finish(mut self, script: &str, rest: &[Command]) -> Draft {
        self.draft.credit(&format!("the `{script}` script of package.json"));
        if !rest.is_empty() {
            self.draft
                .notes
                .push(format!("guess: the script's end can be left out: {}", shell::join(rest)));
        }
        // npm sets these only for a script, and these commands are none.
        let commands = self.draft.services.iter().map(|service| &service.command);
        for command in commands.chain(self.draft.test.iter().map(|test| &test.command)) {
            shell::substitute(command, |name, _| {
                self.draft
                    .env
                    .extend(self.package.variable(name).map(|it| (name.to_owned(), literal(&it))));
                String::new()
            });
        }
        self.draft
    }
}
