//! The dependency graph.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::suites::Needs;
use crate::config::{At, ConfigError, ServiceConfig, Text};

/// For each service, the indices of those that it comes after.
pub struct Graph<'a> {
    names: Vec<&'a At<String>>,
    pub after: Vec<Vec<usize>>,
    /// The service whose `data` each fills, or itself if it has that key.
    pub data_of: Vec<Option<usize>>,
}

impl<'a> Graph<'a> {
    pub fn new(services: &'a IndexMap<At<String>, ServiceConfig>) -> Result<Self, ConfigError> {
        let names: Vec<_> = services.keys().collect();
        let index: HashMap<&str, usize> = names.iter().map(|name| name.as_str()).zip(0..).collect();
        let mut graph = Self { data_of: vec![None; names.len()], names, after: Vec::new() };
        for service in services.values() {
            let find = |name: Text| {
                let found = index.get(name.as_str()).copied();
                found.ok_or_else(|| graph.unknown(name.as_str(), "`after`").at(&name))
            };
            let after = service.after.iter().flat_map(At::items).map(find);
            let after = after.collect::<Result<_, _>>()?;
            graph.after.push(after);
        }
        let with_data = || {
            services.values().enumerate().filter_map(|(owner, it)| Some((owner, it.data.as_ref()?)))
        };
        for (owner, data) in with_data() {
            if services[owner].oneshot == Some(true) {
                return Err(ConfigError::new("`data` is for a long-running service").at(data));
            }
            graph.data_of[owner] = Some(owner);
            for name in data.filled_by.iter().flat_map(At::items) {
                let text = name.as_str();
                let &step =
                    index.get(text).ok_or_else(|| graph.unknown(text, "`filled_by`").at(&name))?;
                let why = match graph.data_of[step].replace(owner) {
                    _ if services[step].oneshot != Some(true) => "is no one-shot".to_owned(),
                    Some(other) if other != owner => {
                        format!("fills the data of {} already", **graph.names[other])
                    }
                    _ => continue,
                };
                return Err(
                    ConfigError::new(format!("`filled_by` names {text}, which {why}")).at(&name)
                );
            }
        }
        with_data()
            .try_for_each(|(owner, data)| graph.check_data(owner).map_err(|it| it.at(data)))?;
        Ok(graph)
    }

    /// A service and its steps are made as one, so no other can come between them.
    fn check_data(&self, owner: usize) -> Result<(), ConfigError> {
        let is_member = |service: usize| self.data_of[service] == Some(owner);
        let members = (0..self.after.len()).filter(|&it| is_member(it));
        let mut pending = Vec::from_iter(
            members.flat_map(|it| &self.after[it]).copied().filter(|&it| !is_member(it)),
        );
        let mut is_seen = vec![false; self.after.len()];
        while let Some(service) = pending.pop() {
            if self.after[service].iter().any(|&it| is_member(it)) {
                let (owner, between) = (&**self.names[owner], &**self.names[service]);
                let error = format!(
                    "`filled_by` makes a circle: the data of {owner} needs {between}, which waits for that data"
                );
                return Err(ConfigError::new(error).help(format!(
                    "add {between} to `filled_by` if it is a one-shot, or change `after`"
                )));
            }
            if !std::mem::replace(&mut is_seen[service], true) {
                pending.extend(self.after[service].iter().copied().chain(self.made_with(service)));
            }
        }
        Ok(())
    }

    fn made_with(&self, service: usize) -> impl Iterator<Item = usize> {
        let owner = self.data_of[service];
        (0..owner.map_or(0, |_| self.after.len()))
            .filter(move |&other| self.data_of[other] == owner)
    }

    fn unknown(&self, name: &str, named_by: &str) -> ConfigError {
        ConfigError::new(format!("{named_by} names `{name}`, which is no service"))
            .choices(name, self.names.iter().map(|name| name.as_str()))
    }

    /// Every service, each after those that it needs.
    pub fn order(&self) -> Result<Vec<usize>, ConfigError> {
        let mut order = Vec::new();
        let mut placed = vec![false; self.after.len()];
        for first in 0..self.after.len() {
            let mut path = vec![first];
            while let Some(&service) = path.last() {
                match self.after[service].iter().find(|&&needed| !placed[needed]) {
                    Some(&needed) if path.contains(&needed) => {
                        return Err(self.cycle(&path, needed));
                    }
                    Some(&needed) => path.push(needed),
                    None => {
                        if !std::mem::replace(&mut placed[service], true) {
                            order.push(service);
                        }
                        path.pop();
                    }
                }
            }
        }
        Ok(order)
    }

    fn cycle(&self, path: &[usize], start: usize) -> ConfigError {
        let cycle = path.iter().skip_while(|&&service| service != start).chain([&start]);
        let names: Vec<_> = cycle.map(|&service| self.names[service].as_str()).collect();
        ConfigError::new(format!("`after` forms a cycle: {}", names.join(" -> ")))
            .at(self.names[start])
            .help("remove one of these from an `after`")
    }

    /// Which services a run keeps: those named, and all that they need.
    pub fn select(&self, needs: &Needs) -> Result<Vec<bool>, ConfigError> {
        let mut kept = vec![needs.has_all; self.after.len()];
        let find = |name: &String| {
            let found = self.names.iter().position(|known| known.value == *name);
            found.ok_or_else(|| self.unknown(name, "--only"))
        };
        let mut pending = needs.named.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        while let Some(service) = pending.pop() {
            if !std::mem::replace(&mut kept[service], true) {
                pending.extend(self.after[service].iter().copied().chain(self.made_with(service)));
            }
        }
        Ok(kept)
    }
}
