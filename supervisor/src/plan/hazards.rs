//! Variables from outside the config that could lead a test to someone else's server.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use super::child::ChildContext;
use super::scope::Scope;
use super::stack::Plan;

impl Plan {
    pub(super) fn test_contexts(&self) -> impl Iterator<Item = &ChildContext> {
        let default = self.suites.is_empty().then_some(&self.test);
        default.into_iter().chain(&self.suites).map(|test| &test.context)
    }

    /// Says which of the caller's variables give way to an env file.
    pub(super) fn note_overruled_variables(&mut self) {
        let (mut seen, mut notes) = (BTreeSet::new(), Vec::new());
        let own = self.services.iter().map(|service| &service.context);
        let own = own.filter(|context| context.env_files.lines().next().is_some());
        for context in self.test_contexts().chain(own) {
            let mut scope = Scope::new(&self.variables, context);
            scope.apply();
            for &name in scope.overruled.iter().filter(|&&name| seen.insert(name)) {
                let callers = self.variables.caller.get(OsStr::new(name)).map(|it| it.as_os_str());
                notes.extend((scope.get(name) != callers).then(|| {
                    format!("your {name} is not used, since its value in an env file names this run's ports or files")
                }));
            }
        }
        self.notes.extend(notes);
    }

    /// The `PORT` that a test gets where no one service is meant by it, unless it is the run's.
    /// With it comes the value that would settle that.
    pub(super) fn find_stray_port(&self) -> Option<(u16, String)> {
        let ports = self.variables.harness.iter().filter(|(name, _)| name.ends_with("_PORT"));
        let ports: Vec<_> = ports.map(|(_, port)| port.as_str()).collect();
        self.test_contexts().filter(|_| !ports.is_empty()).find_map(|context| {
            let mut scope = Scope::new(&self.variables, context);
            scope.apply();
            let is_meant_for_an_app =
                scope.is_from_a_file("PORT") || self.variables.app_ports.len() > 1;
            let port = scope.get("PORT")?.to_str()?;
            let is_stray =
                scope.is_inherited("PORT") && is_meant_for_an_app && !ports.contains(&port);
            let cure = self.variables.app_ports.first().map(|name| format!("${{{name}}}"));
            Some((port.parse().ok().filter(|_| is_stray)?, cure.unwrap_or_default()))
        })
    }
}
