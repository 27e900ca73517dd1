//! Turning a child's part of the plan into a command, with the variables as they are now.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use neo_harness_runstate::internal::model::{Role, ServiceKind, SpawnId, StopPolicy};
use neo_harness_runstate::internal::store::RunDir;
use neo_harness_runstate::internal::store::times_path;
use neo_harness_runstate::internal::sys::IgnoredSignals;
use neo_harness_runstate::{Entry, Random, Token, TokenSource};
use nix::sys::signal::Signal;

use super::checks::{Checks, Stage};
use super::child::{ChildContext, Program, entry_at};
use super::command::{CommandReader, c_string};
use super::compose::refuse_volume_removal;
use super::scope::Scope;
use super::service::ServicePlan;
use super::stack::{Plan, TestPlan};
use super::users::User;
use crate::config::{At, CommandConfig, ConfigError, OnCrash, PatternBudget, Stdin};
use crate::model::{Capture, Container, Exec, Job};
use crate::probe::final_check::CommandContext;
use crate::probe::{Check, Probe};
use crate::sys;

const PROBE_GRACE: Duration = Duration::from_millis(500);

/// A child, ready to be spawned.
#[derive(Debug)]
pub struct PreparedChild {
    pub spawn: SpawnId,
    pub entry: Entry,
    pub token: Token,
    /// As its record names it.
    pub name: String,
    pub job: Job,
}

/// A child's command, with its variables filled in.
struct BoundCommand {
    entry: Entry,
    exec: Exec,
    container: Option<Container>,
    stop: StopPolicy<Exec>,
    cwd: PathBuf,
    checks: Checks,
}

/// Whose command is wanted.
#[derive(Clone, Copy)]
struct ChildPlan<'a> {
    service: Option<&'a ServicePlan>,
    program: &'a Program,
    context: &'a ChildContext,
    stop: &'a StopPolicy<CommandConfig>,
}

impl Plan {
    pub fn bind_service(
        &self,
        index: usize,
        token: Token,
    ) -> Result<(PreparedChild, Checks), ConfigError> {
        let service = &self.services[index];
        let ServicePlan { rules, config, log, .. } = service;
        let mut scope = self.service_scope(index);
        let (mut child, mut checks) = self.bind(&mut scope, service.child(), &rules.name, token)?;
        checks.ready.extend(self.container_probes(service, &checks));
        let pattern = |(index, probe): (usize, &Probe)| match &probe.check {
            Check::Log(pattern) => Some((index, pattern.clone())),
            _ => None,
        };
        let notifies = checks.ready.iter().any(|probe| matches!(probe.check, Check::Notify));
        child.job.ends_with_program = false;
        child.job.leaves_user_daemons = rules.role != Role::Daemon;
        child.job.capture = Some(Capture {
            log: log.into(),
            times: times_path(self.dir.path(), log).into(),
            is_log_wanted: !log.starts_with(self.dir.path()),
            tty: config.tty == Some(true),
            hold_stdin: config
                .stdin
                .map_or(rules.role != Role::Oneshot, |stdin| stdin == Stdin::Pipe),
            patterns: checks.ready.iter().enumerate().filter_map(pattern).collect(),
            fail_on: checks.fail_on.clone(),
            notify_socket: notifies.then(|| self.notify_path(child.spawn, service).into()),
            is_long_running: rules.role != Role::Oneshot,
            is_external: rules.kind == ServiceKind::External,
        });
        Ok((child, checks))
    }

    /// A service's job before its turn, with stand-ins for what earlier ones have yet to give.
    pub fn sketch(&self, index: usize) -> Result<Job, ConfigError> {
        let (service, mut scope) = (&self.services[index], self.service_scope(index));
        scope.guessed = Some(Cell::new(false));
        Ok(self.bind(&mut scope, service.child(), &service.rules.name, Random.next_token())?.0.job)
    }

    fn service_scope(&self, index: usize) -> Scope<'_> {
        let service = &self.services[index];
        let mut scope = Scope::new(&self.variables, &service.context);
        if service.rules.role == Role::Oneshot {
            scope.set("NEO_HARNESS_ENV", self.exports_path(index));
        }
        scope
    }

    /// The checks that had to wait for what the service has now captured.
    pub fn bind_captured(&self, index: usize) -> Result<Checks, ConfigError> {
        let service = &self.services[index];
        let mut scope = self.service_scope(index);
        let bound =
            self.bind_command(&mut scope, service.child(), SpawnId::mint(), &Random.next_token());
        let checks =
            bound.and_then(|bound| Checks::read(service, &mut scope, &bound.cwd, Stage::Captured));
        checks.map_err(|error| error.within(self.source.as_ref()))
    }

    /// An external service's senders cannot be checked, so its socket is for its user alone.
    fn notify_path(&self, spawn: SpawnId, service: &ServicePlan) -> PathBuf {
        let shared = RunDir::notify_path(&self.dir.record_path(spawn));
        let is_writable = |dir| rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok();
        match service.context.user {
            _ if service.rules.kind == ServiceKind::Tree
                && shared.parent().is_some_and(is_writable) =>
            {
                shared
            }
            Some(_) => self.dir.users_path().join(format!("{spawn}.sock")),
            None => self.dir.path().join(format!("{spawn}.sock")),
        }
    }

    /// `provide_command` makes a directory that holds `neo-harness`, for a test that lacks it.
    pub fn bind_test(
        &self,
        index: usize,
        token: Token,
        provide_command: impl FnOnce() -> Option<PathBuf>,
    ) -> Result<PreparedChild, ConfigError> {
        let plan =
            self.test_plans().nth(index).ok_or_else(|| ConfigError::new("there is no test"))?;
        let mut scope = Scope::new(&self.variables, plan.context);
        scope.provide_command = Some(Box::new(provide_command));
        let (mut child, _) = self.bind(&mut scope, plan, "test", token)?;
        // With a foreground group of its own, a test that traps Ctrl-C would hide it from us.
        child.job.join_group = sys::terminal_group();
        Ok(child)
    }

    /// A `command:` probe runs in its service's directory, with that service's variables.
    pub fn bind_probe(
        &self,
        index: usize,
        text: &str,
        token: Token,
    ) -> Result<PreparedChild, ConfigError> {
        let service = &self.services[index];
        let scope = Scope::new(&self.variables, &service.context);
        self.bind_probe_in(scope, Some(service), &service.context, &service.rules.name, text, token)
    }

    /// The same from what the journal says of a service, which is all that an `exec` knows.
    pub fn bind_live_probe(
        &self,
        service: &str,
        CommandContext { cwd, env, user }: &CommandContext,
        text: &str,
        token: Token,
    ) -> Result<PreparedChild, ConfigError> {
        let user = user.clone().map(|credentials| User { name: String::new(), credentials });
        let context = ChildContext { default_cwd: cwd.clone(), user, ..ChildContext::default() };
        let mut scope = Scope::new(&self.variables, &context);
        env.iter().for_each(|(name, value)| scope.set(name, value));
        scope.is_applied = true;
        self.bind_probe_in(scope, None, &context, service, text, token)
    }

    fn bind_probe_in(
        &self,
        mut scope: Scope<'_>,
        service: Option<&ServicePlan>,
        context: &ChildContext,
        name: &str,
        text: &str,
        token: Token,
    ) -> Result<PreparedChild, ConfigError> {
        let program = Program::Command(CommandConfig::text(text));
        let stop = StopPolicy::new(Signal::SIGINT, PROBE_GRACE);
        let plan = ChildPlan { service, context, program: &program, stop: &stop };
        let (mut child, _) = self.bind(&mut scope, plan, &format!("probe of {name}"), token)?;
        let log = self.probe_output_path(child.spawn).into();
        child.job.capture = Some(Capture { log, ..Capture::default() });
        child.job.outlives_launcher = false;
        Ok(child)
    }

    pub fn probe_output_path(&self, spawn: SpawnId) -> PathBuf {
        self.dir.path().join(format!("{spawn}.probe"))
    }

    /// Where the copy of a test's output goes, and its times. No service's log can be there.
    pub fn test_output(&self, index: usize) -> (PathBuf, PathBuf) {
        let dir = self.dir.path().join("tests");
        (dir.join(format!("{index}.log")), dir)
    }

    /// Binds every child and throws the result away, so that errors come before any spawn.
    pub(super) fn check_children(&self) -> Result<(), ConfigError> {
        let (spawn, token) = (SpawnId::mint(), Random.next_token());
        let mut patterns = PatternBudget::default();
        for child in self.services.iter().map(ServicePlan::child).chain(self.test_plans()) {
            let mut scope = Scope::new(&self.variables, child.context);
            let is_port_unknown =
                child.service.is_some_and(|service| !service.ports.late.is_empty());
            scope.guessed = (child.context.follows_oneshot || is_port_unknown)
                .then(|| Cell::new(is_port_unknown));
            if child.context.follows_capture {
                let own = child.service.iter().flat_map(|service| &service.captures);
                let others = self
                    .variables
                    .captured
                    .iter()
                    .filter(|&name| own.clone().all(|it| it.variable != *name));
                others.for_each(|name| scope.stand_in_for(name));
            }
            if child.service.is_some_and(|service| service.rules.role == Role::Oneshot) {
                scope.set("NEO_HARNESS_ENV", "");
            }
            scope.patterns = patterns;
            let bound = self.bind_command(&mut scope, child, spawn, &token)?;
            if let Some(service) = child.service.filter(|service| service.rules.captures) {
                service.captures.iter().for_each(|captured| scope.stand_in_for(&captured.variable));
                Checks::read(service, &mut scope, &bound.cwd, Stage::Captured)?;
            }
            patterns = scope.patterns;
        }
        Ok(())
    }

    fn test_plans(&self) -> impl Iterator<Item = ChildPlan<'_>> {
        self.tests().iter().filter_map(|TestPlan { program, context, stop, .. }| {
            Some(ChildPlan { service: None, program: program.as_ref()?, context, stop })
        })
    }

    fn bind(
        &self,
        scope: &mut Scope<'_>,
        child: ChildPlan<'_>,
        name: &str,
        token: Token,
    ) -> Result<(PreparedChild, Checks), ConfigError> {
        let spawn = SpawnId::mint();
        let bound = self.bind_command(scope, child, spawn, &token);
        let BoundCommand { entry, exec, container, stop, cwd, checks } =
            bound.map_err(|error| error.within(self.source.as_ref()))?;
        let env = match container {
            Some(_) => Scope::new(&self.variables, &ChildContext::default()).to_block(),
            None => scope.to_block(),
        };
        let job = Job {
            exec,
            container,
            cwd: c_string(cwd.into())?,
            user: child.context.user.as_ref().map(|user| user.credentials.clone()),
            env,
            capture: None,
            tee: None,
            join_group: None,
            ignored: IgnoredSignals::default(),
            stop,
            spare: self.spare.clone(),
            leaves_user_daemons: true,
            ends_with_program: true,
            outlives_launcher: self.on_crash == OnCrash::Leave,
            mark: None,
            record: self.dir.record_path(spawn).into(),
        };
        Ok((PreparedChild { spawn, entry, token, name: name.to_owned(), job }, checks))
    }

    fn bind_command(
        &self,
        scope: &mut Scope<'_>,
        child: ChildPlan<'_>,
        spawn: SpawnId,
        token: &Token,
    ) -> Result<BoundCommand, ConfigError> {
        let ChildPlan { service, program, context, stop } = child;
        let may_appear_later = |path: &Path| scope.guessed.is_some() && !path.exists();
        let cwd = match &context.cwd {
            None => context.default_cwd.clone(),
            Some(cwd) if may_appear_later(cwd) => cwd.value.clone(),
            Some(cwd) => directory(cwd)?,
        };
        let entry = match program {
            Program::Entry { path, .. } if !may_appear_later(path) => {
                entry_at(&self.checkout.entry(path).map_err(|error| error.at(path))?)?
            }
            _ => self.entry.clone(),
        };
        scope.set("NEO_HARNESS_SPAWN", spawn.to_string());
        if let Some(port) = service.and_then(|service| service.ports.known.main) {
            scope.set("PORT", port.number.to_string());
        }
        scope.enter(&cwd, &self.checkout.root);
        let mut container = None;
        if !scope.is_applied {
            if let Some(user) = &context.user {
                scope.set("HOME", user.home(&self.dir));
                ["USER", "LOGNAME"].iter().for_each(|name| scope.set(name, &user.name));
            }
            scope.apply().into_iter().next().map_or(Ok(()), |(_, error)| Err(error))?;
            if let (Some(service), Program::Image { .. }) = (service, program) {
                container = self.bind_container(service, scope, token)?;
            }
            scope.extend_path()?;
        }
        service.map_or(Ok(()), |service| refuse_volume_removal(service, scope))?;
        scope.check_lengths()?;
        scope.ensure_command(&cwd);

        let reader = CommandReader { scope, cwd: &cwd };
        let argv = match program {
            Program::Command(command) => reader.argv(command)?,
            Program::WithArgs(command, args) => reader.argv_with(command, args)?,
            Program::Exact(argv) => argv.clone(),
            Program::Image { .. } => vec!["docker".into()],
            Program::Entry { interpreter, args, pass_owner, .. } => {
                let mut argv = reader.interpreter(interpreter)?;
                argv.push(entry.as_str().into());
                argv.extend(pass_owner.then(|| token.to_argument().into()));
                [argv, reader.words(args)?].concat()
            }
        };
        let stop_command = stop.command.as_ref().map(|command| reader.exec(reader.argv(command)?));
        Ok(BoundCommand {
            exec: reader.exec(argv)?,
            stop: stop.with_command(stop_command.transpose()?),
            checks: service
                .map(|service| Checks::read(service, scope, &cwd, Stage::Spawn))
                .transpose()?
                .unwrap_or_default(),
            container,
            entry,
            cwd,
        })
    }
}

impl ServicePlan {
    fn child(&self) -> ChildPlan<'_> {
        ChildPlan {
            service: Some(self),
            program: &self.program,
            context: &self.context,
            stop: &self.rules.stop,
        }
    }
}

fn directory(cwd: &At<PathBuf>) -> Result<PathBuf, ConfigError> {
    // The trailing dot makes a file fail too.
    cwd.join("./.").metadata().and_then(|_| cwd.canonicalize()).map_err(|cause| {
        ConfigError::new(format!("cannot use the directory {}: {cause}", cwd.display())).at(cwd)
    })
}
