//! Turning a request into a plan, and refusing all that can be refused before anything starts.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use neo_harness_runstate::internal::model::{Claim, DEFAULT_GRACE, Role, StopPolicy};
use neo_harness_runstate::internal::store::RunView;
use nix::sys::signal::Signal;

use super::child::{ChildContext, Program, entry_at};
use super::durations::Durations;
use super::env_files::{EnvFileReader, EnvFiles};
use super::graph::Graph;
use super::names::{Given, given_variables};
use super::network::NetworkPlan;
use super::patterns::source_patterns;
use super::ports::{PortPlanner, written_ports};
use super::request::{ExecRequest, Overrides, StackRequest, TestChoice};
use super::service::{ServicePlan, ServiceRules, program};
use super::stack::{Plan, TestPlan};
use super::users::{self, Users};
use super::variables::{Variables, port_variable};
use crate::config::{
    At, Checkout, CommandConfig, ConfigError, EnvFileList, EnvTable, Loaded, Loose, MOST_CLAIMS,
    MOST_PORTS_IN_ALL, MOST_PROBES, MOST_SERVICES, MOST_VARIABLES, OnCrash, OneOrMore, PathBase,
    ProbeList, ServiceConfig, Sources, TestConfig, Text, Wait,
};
use crate::model::{DEFAULT_SUITE, note_secret};

const LONGEST_PATH: usize = 4096;

impl Plan {
    /// `wait` is for an env file that is a pipe.
    pub fn new(
        request: &StackRequest,
        variables: Variables,
        wait: Wait<'_>,
    ) -> Result<Self, ConfigError> {
        let checked = Planner::new(request, variables, wait).plan().and_then(Self::checked);
        let mut plan = checked.map_err(|error| error.within(request.loaded.source.as_ref()))?;
        plan.note_unmanaged_containers();
        plan.notes.extend_from_slice(&request.loaded.composed.notes);
        Ok(Self { old_addresses: plan.find_old_addresses(&request.loaded.composed), ..plan })
    }

    /// The same for a run that is live, whose ports stay as they are.
    pub(super) fn again(
        &self,
        request: &StackRequest,
        variables: Variables,
    ) -> Result<Self, ConfigError> {
        let no_wait = &mut |_: BorrowedFd<'_>| false;
        let builder = Planner { earlier: Some(self), ..Planner::new(request, variables, no_wait) };
        let checked = builder.plan().and_then(Self::checked);
        checked.map_err(|error| error.within(request.loaded.source.as_ref()))
    }

    fn checked(mut self) -> Result<Self, ConfigError> {
        self.check_children()?;
        (0..self.services.len()).try_for_each(|service| self.data_place(service).map(drop))?;
        self.note_overruled_variables();
        Ok(Self { stray_port: self.find_stray_port(), ..self })
    }

    /// The plan of tests alone, on the terms of the run that they are attached to.
    pub fn for_exec(
        request: &ExecRequest,
        run: &RunView,
        mut variables: Variables,
        wait: Wait<'_>,
    ) -> Result<Self, ConfigError> {
        let terms = &run.terms;
        let exported = run.env.iter().flatten();
        exported
            .filter(|(name, _)| terms.secrets.contains(*name))
            .for_each(|(name, it)| note_secret(name, it));
        // What `eval` has brought into the caller's shell may be from before a refresh.
        variables.caller.retain(|name, value| !run.has_exported(name, value));
        terms.unset.iter().for_each(|name| variables.withhold(name));
        let (mut plan, overrides) = match request {
            ExecRequest::Command { argv, cwd, overrides } => {
                let exported = run.env.iter().flatten();
                let kept = exported.filter(|(name, _)| *name != "PATH" || !terms.only_extends_path);
                variables.export(kept.map(|(name, value)| (name.clone(), value.clone())));
                let as_written = |dir: &String| Text::text(dir.replace("${", "$${"));
                variables.path = terms.path.iter().map(as_written).collect();
                let checkout =
                    Checkout { root: run.info.root.clone(), config: None, cwd: cwd.clone() };
                let overrides_with_test =
                    Overrides { test: TestChoice::Exact(argv.clone()), ..(**overrides).clone() };
                let request = StackRequest {
                    checkout,
                    loaded: Loaded::default(),
                    overrides: overrides_with_test,
                };
                (Planner::new(&request, variables, wait).plan_tests()?, &**overrides)
            }
            ExecRequest::Checks { .. } | ExecRequest::Watch => {
                let root = &run.info.root;
                let request = StackRequest {
                    checkout: Checkout { root: root.clone(), config: None, cwd: root.clone() },
                    loaded: Loaded::default(),
                    overrides: Overrides { test: TestChoice::None, ..Overrides::default() },
                };
                variables.export(run.env.clone().unwrap_or_default());
                (Planner::new(&request, variables, wait).plan_tests()?, &Overrides::default())
            }
            ExecRequest::Suites(request) => {
                variables.export(terms.shared_env.clone());
                variables.app_ports.clone_from(&terms.app_ports);
                let planned = Planner::new(request, variables, wait).plan_tests();
                let checked = planned.and_then(Self::checked);
                (
                    checked.map_err(|error| error.within(request.loaded.source.as_ref()))?,
                    &request.overrides,
                )
            }
        };
        for test in plan.suites.iter_mut().chain([&mut plan.test]) {
            test.timeout = test.timeout.or(terms.timeout);
            test.stop.grace = overrides.grace.or(terms.grace).unwrap_or(test.stop.grace);
        }
        if let ExecRequest::Checks { deadline } = request {
            plan.deadline = *deadline;
        }
        if matches!(request, ExecRequest::Command { .. } | ExecRequest::Checks { .. }) {
            plan.stray_port.clone_from(&terms.stray_port);
        }
        plan.deadline = plan.deadline.or(terms.deadline);
        plan.strict |= terms.strict;
        plan.spare.clone_from(&terms.spare);
        Ok(plan)
    }
}

struct Planner<'a> {
    request: &'a StackRequest,
    base: PathBase,
    variables: Variables,
    log_dir: Option<PathBuf>,
    ports: PortPlanner,
    earlier: Option<&'a Plan>,
    env_file_reader: EnvFileReader<'a>,
}

impl<'a> Planner<'a> {
    fn new(request: &'a StackRequest, mut variables: Variables, wait: Wait<'a>) -> Self {
        let StackRequest { checkout, overrides, .. } = request;
        variables.caller.retain(|name, _| !overrides.withheld.contains(name));
        let log_dir =
            overrides.log_dir.as_ref().map(|dir| checkout.cwd.join(dir).components().collect());
        Self {
            request,
            base: request.loaded.path_base(checkout),
            variables,
            log_dir,
            earlier: None,
            ports: PortPlanner::new(&request.loaded.config),
            env_file_reader: EnvFileReader::new(wait),
        }
    }

    /// A plan with no services, and nothing that only a whole stack has.
    fn plan_tests(mut self) -> Result<Plan, ConfigError> {
        self.read_shared_keys()?;
        self.finish(Vec::new(), Vec::new())
    }

    fn read_shared_keys(&mut self) -> Result<(), ConfigError> {
        let config = &self.request.loaded.config;
        self.variables.env_files = self.env_files(&config.env_file)?;
        self.variables.path.extend(config.path.iter().flat_map(At::items));
        Ok(())
    }

    fn plan(mut self) -> Result<Plan, ConfigError> {
        let StackRequest { loaded, overrides, .. } = self.request;
        let config = &loaded.config;
        self.read_shared_keys()?;
        self.variables.env = env_table(&config.env)?;
        let (mut services, order) = self.services()?;
        let users = self.assign_users(&mut services)?;
        self.variables.export(services.iter().flat_map(|it| it.ports.variables(&it.rules.name)));
        let run = self.variables.dir.id();
        self.variables.export(services.iter().filter_map(|it| it.container_variable(run)));
        // What one-shots have exported, and what services have printed, still holds.
        self.variables.export(self.earlier.iter().flat_map(|plan| plan.variables.harness.clone()));
        self.variables.app_ports = services.iter().filter_map(ServicePlan::app_port).collect();
        // A mistake in these keys shows even in a run that does not use them.
        let network = Some(NetworkPlan::read(config, &self.variables)?)
            .filter(|_| self.request.is_isolated());
        if let Some(network) = &network {
            network.check_against(&services)?;
            let relayed: Vec<_> = network.host_ports.iter().map(|pair| pair.inside).collect();
            services.iter_mut().for_each(|service| service.relayed_ports.clone_from(&relayed));
        }
        let spare = config.spare.iter().flatten();
        if let Some(blank) = spare.clone().find(|text| text.trim().is_empty()) {
            return Err(
                ConfigError::new("an empty text in `spare` would spare everything").at(blank)
            );
        }
        let (claims, log_dir) =
            (self.claims(config.owns.as_deref().unwrap_or_default())?, self.log_dir.clone());
        Ok(Plan {
            log_dir,
            claims,
            users,
            network,
            on_crash: overrides.on_crash.or(config.on_crash).unwrap_or(OnCrash::Stop),
            spare: spare.map(|text| text.value.clone()).collect(),
            requires: config.requires.clone().unwrap_or_default(),
            holds_on_failure: overrides.hold_on_failure,
            ..self.finish(services, order)?
        })
    }

    fn finish(
        mut self,
        services: Vec<ServicePlan>,
        order: Vec<usize>,
    ) -> Result<Plan, ConfigError> {
        let request @ StackRequest { checkout, loaded, overrides } = self.request;
        let follows_oneshot = services.iter().any(|service| service.rules.role == Role::Oneshot);
        let default_test = loaded.config.test.clone().unwrap_or_default();
        let suites = request.chosen_suites()?.into_iter();
        let suite =
            |(name, config)| self.test(name, config, &TestChoice::Configured, follows_oneshot);
        let suites = suites.map(suite).collect::<Result<_, _>>()?;
        let test = self.test(DEFAULT_SUITE, &default_test, &overrides.test, follows_oneshot)?;
        let durations = Durations::new(&self.variables, &test.context);
        let deadline = overrides.deadline.or(durations.shared(&loaded.config.deadline)?);
        Ok(Plan {
            suites,
            test,
            services,
            order,
            deadline,
            users: Users::default(),
            holds_on_failure: false,
            stray_port: None,
            log_dir: None,
            dir: self.variables.dir.clone(),
            on_crash: OnCrash::Stop,
            strict: request.is_strict(),
            reads_cache: !request.is_strict() && !overrides.is_fresh,
            spare: Vec::new(),
            network: None,
            old_addresses: Vec::new(),
            engine: self.earlier.and_then(|plan| plan.engine.clone()),
            claims: Vec::new(),
            requires: Vec::new(),
            entry: entry_at(checkout.config.as_ref().unwrap_or(&checkout.root))?,
            checkout: checkout.clone(),
            variables: self.variables,
            notes: self.env_file_reader.notes,
            source: loaded.source.clone(),
        })
    }

    fn claims(&self, texts: &[At<String>]) -> Result<Vec<Claim>, ConfigError> {
        let StackRequest { checkout, loaded, .. } = self.request;
        if let Some(excess) = texts.get(MOST_CLAIMS) {
            return Err(ConfigError::new("`owns` is over the limit of 10,000 claims")
                .help("claim a directory instead of its files")
                .at(excess));
        }
        let places = loaded.source.as_ref().map(Sources::places);
        let read = |text: &At<String>| {
            let refuse = |why: String| {
                ConfigError::new(format!("`{}` is no claim", text.value)).help(why).at(text)
            };
            if text.len() > LONGEST_PATH {
                return Err(refuse("a path has up to 4,096 bytes".to_owned()));
            }
            let origin = places.as_ref().zip(text.span.as_ref());
            let origin = origin.map(|(place, span)| place(span.start)).unwrap_or_default();
            Claim::new(text, self.base.dir_of(text), &checkout.root, origin)
                .map_err(|why| refuse(why.to_string()))
        };
        texts.iter().map(read).collect()
    }

    /// The services, and an order in which each comes after those that it needs.
    fn services(&mut self) -> Result<(Vec<ServicePlan>, Vec<usize>), ConfigError> {
        let needs = self.request.needs()?;
        let Some(configs) = &self.request.loaded.config.services else {
            return Graph::new(&Default::default())?.select(&needs).map(|_| Default::default());
        };
        if configs.len() > MOST_SERVICES {
            let count = configs.len();
            return Err(ConfigError::new(format!("{count} services are over the limit of 1,000")));
        }
        check_totals(configs.values())?;
        let given = given_variables(configs.iter())?;
        let graph = Graph::new(configs)?;
        let mut follows_oneshot = vec![false; configs.len()];
        let mut follows_capture = follows_oneshot.clone();
        let order = graph.order()?;
        for &service in &order {
            follows_oneshot[service] = (graph.after[service].iter())
                .any(|&needed| follows_oneshot[needed] || configs[needed].oneshot == Some(true));
            follows_capture[service] = (graph.after[service].iter())
                .any(|&needed| follows_capture[needed] || !given[needed].captures.is_empty());
        }
        let kept = graph.select(&needs)?;
        let new_index = |old: &usize| kept[..*old].iter().filter(|&&kept| kept).count();
        for ((name, Given { ports, captures }), &is_kept) in configs.keys().zip(&given).zip(&kept) {
            let captured = captures.iter().map(|captured| &captured.variable);
            if is_kept {
                captured.for_each(|variable| self.variables.unset_until_known(variable));
            } else {
                let main = port_variable(name, None);
                let others = ports.iter().chain(captured).filter(|&variable| *variable != main);
                others.chain([&main]).for_each(|variable| self.variables.withhold(variable));
            }
        }
        self.variables.withhold_what_depends_on_the_withheld();
        let mut services = Vec::new();
        for (index, (name, config)) in configs.iter().enumerate() {
            if kept[index] {
                let after = graph.after[index].iter().map(new_index).collect();
                let service = self.service(
                    name,
                    config,
                    after,
                    (follows_oneshot[index], follows_capture[index]),
                );
                let mut service = service.map_err(|error| error.at(name))?;
                service.rules.data_of = graph.data_of[index].as_ref().map(new_index);
                service.rules.autostart |= needs.named.contains(name);
                service.captures.clone_from(&given[index].captures);
                service.rules.captures = !service.captures.is_empty();
                services.push(service);
            }
        }
        Ok((services, order.iter().filter(|&&service| kept[service]).map(new_index).collect()))
    }

    fn service(
        &mut self,
        name: &At<String>,
        config: &ServiceConfig,
        after: Vec<usize>,
        (follows_oneshot, follows_capture): (bool, bool),
    ) -> Result<ServicePlan, ConfigError> {
        let program = program(name, config, &self.base)?;
        source_patterns(config, &self.base, &self.request.checkout.root)?;
        if config.rerun.is_some() && config.oneshot != Some(true) {
            return Err(ConfigError::new(format!("{} has `rerun`, which is for a one-shot", **name))
                .help("a long-running service is restarted when it is stale; `sources = []` narrows that to its settings"));
        }
        let default_cwd = match &program {
            Program::Command(command) => self.base.dir_of(command),
            Program::Entry { path, .. } => self.base.dir_of(path),
            Program::Image { name, .. } => self.base.dir_of(name),
            Program::Exact(_) | Program::WithArgs(..) => &self.request.checkout.cwd,
        };
        let default_cwd = default_cwd.to_owned();
        let ServiceConfig { cwd, env, env_file, path, .. } = config;
        let context = ChildContext {
            follows_oneshot,
            follows_capture,
            ..self.context(default_cwd, cwd, env, env_file, path)?
        };
        let durations = Durations::new(&self.variables, &context);
        let rules = ServiceRules::read(name, config, &program, after, self.request, durations)?;
        let mut earlier = self.earlier.iter().flat_map(|plan| &plan.services);
        let ports = match earlier.find(|service| service.rules.name == **name) {
            Some(service) => service.ports.without_reservation(),
            None => self.ports.plan(name, config, &self.variables, &context)?,
        };
        let log_dir = self.log_dir.as_deref().unwrap_or(self.variables.dir.path());
        Ok(ServicePlan {
            ports,
            captures: Vec::new(),
            relayed_ports: Vec::new(),
            log: log_dir.join(format!("{}.log", rules.name)),
            program,
            config: config.clone(),
            context,
            rules,
        })
    }

    fn test(
        &mut self,
        name: &str,
        config: &TestConfig,
        choice: &TestChoice,
        follows_oneshot: bool,
    ) -> Result<TestPlan, ConfigError> {
        let StackRequest { checkout, loaded, overrides } = self.request;
        let home = config.command.as_ref().map(|command| self.base.dir_of(command));
        let home = home.unwrap_or(checkout.config_dir());
        let (program, default_cwd) = match choice {
            TestChoice::Configured => (config.command.clone().map(Program::Command), home),
            TestChoice::None | TestChoice::Suites { .. } => (None, home),
            TestChoice::Shell(text) => {
                (Some(Program::Command(CommandConfig::text(text))), &*checkout.cwd)
            }
            TestChoice::Exact(argv) => (Some(Program::Exact(argv.clone())), &*checkout.cwd),
        };
        let TestConfig { cwd, env, env_file, path, .. } = config;
        let context = self.context(default_cwd.to_owned(), cwd, env, env_file, path)?;
        let durations = Durations::new(&self.variables, &context);
        let own = durations.own(&config.timeout)?;
        let shared = durations.shared(&loaded.config.timeout)?;
        // A file with no service must not get away with a bad value.
        durations.short().shared(&loaded.config.ready_timeout)?;
        durations.short().shared(&loaded.config.live_timeout)?;
        let args = match &overrides.test {
            TestChoice::Suites { args, .. } => args.clone(),
            _ => Vec::new(),
        };
        let program = match program {
            Some(Program::Command(command)) if !args.is_empty() => {
                Some(Program::WithArgs(command, args))
            }
            other => other,
        };
        Ok(TestPlan {
            name: name.to_owned(),
            timeout: overrides.timeout.or(own).or(shared),
            stop: StopPolicy::new(
                Signal::SIGINT,
                self.request.grace(&None, durations)?.unwrap_or(DEFAULT_GRACE),
            ),
            program,
            context: ChildContext {
                follows_oneshot,
                follows_capture: true,
                is_test: true,
                ..context
            },
        })
    }

    fn context(
        &mut self,
        default_cwd: PathBuf,
        cwd: &Option<At<String>>,
        env: &Option<EnvTable>,
        env_file: &Option<EnvFileList>,
        path: &Option<OneOrMore>,
    ) -> Result<ChildContext, ConfigError> {
        Ok(ChildContext {
            base: self.base.clone(),
            default_cwd,
            cwd: cwd.as_ref().map(|cwd| self.base.resolve(cwd)),
            env: env_table(env)?,
            env_files: self.env_files(env_file)?,
            path: path.iter().flat_map(At::items).collect(),
            user: None,
            follows_oneshot: false,
            follows_capture: false,
            is_test: false,
        })
    }

    fn env_files(&mut self, list: &Option<EnvFileList>) -> Result<EnvFiles, ConfigError> {
        let mut files = self.env_file_reader.read(list.as_ref(), &self.base)?;
        files.remove(&self.variables.withheld);
        Ok(files)
    }

    fn assign_users(&mut self, services: &mut [ServicePlan]) -> Result<Users, ConfigError> {
        let name = |service: &ServicePlan| match &service.config.user {
            Some(text) if text.as_str().is_empty() => {
                Err(ConfigError::new("`user` is empty").help("for example: \"nobody\"").at(text))
            }
            Some(text) if users::can_switch() => {
                let name = self.variables.expand_early(text, &service.context)?;
                Ok(Some(text.with(Loose::Text(name))))
            }
            _ => Ok(None),
        };
        let users = Users::find(&services.iter().map(name).collect::<Result<Vec<_>, _>>()?)?;
        for (index, service) in services.iter_mut().enumerate() {
            service.context.user = users.of(index).cloned();
        }
        let tmp = users.tmp_path(&self.variables.dir).to_string_lossy().into_owned();
        self.variables.export([("NEO_HARNESS_TMP".to_owned(), tmp)]);
        Ok(users)
    }
}

fn env_table(env: &Option<EnvTable>) -> Result<EnvTable, ConfigError> {
    match env.iter().flat_map(EnvTable::values).nth(MOST_VARIABLES) {
        Some(excess) => Err(ConfigError::new("this `env` is over the limit of 1,000 variables")
            .help("move them to an `env_file`")
            .at(excess)),
        None => {
            let values = env.iter().flatten().filter(|(_, text)| !text.as_str().contains("${"));
            values.for_each(|(name, text)| note_secret(name, text.as_str()));
            Ok(env.clone().unwrap_or_default())
        }
    }
}

fn check_totals<'a>(
    services: impl Iterator<Item = &'a ServiceConfig> + Clone,
) -> Result<(), ConfigError> {
    let over =
        |what| ConfigError::new(format!("the services' {what} are over the limit of 5,000 in all"));
    if let Some((_, excess)) = services.clone().flat_map(written_ports).nth(MOST_PORTS_IN_ALL) {
        return Err(over("ports").at(excess));
    }
    let lists = services.flat_map(|service| [&service.ready, &service.live]).flatten();
    let excess = lists.flat_map(ProbeList::probes).nth(MOST_PROBES);
    excess.map_or(Ok(()), |excess| Err(over("probes").at(&excess)))
}
