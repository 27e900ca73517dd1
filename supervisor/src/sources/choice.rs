//! What a refresh does about what is stale. It is a pure function.

use super::profile::Class;

/// One service of the run.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    /// Indices of those that it comes directly after.
    pub after: Vec<usize>,
    pub class: Class,
    pub is_oneshot: bool,
    pub may_repeat: bool,
    /// The index of the service whose data it fills.
    pub fills: Option<usize>,
    /// Whether the tests need it, and it is the run's own and not stopped.
    pub is_in_use: bool,
    /// Why it is stale by itself.
    pub reason: Option<String>,
}

/// Each service with why it is stale.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Choice {
    pub repeat: Vec<(String, String)>,
    /// If there is any of these, nothing is to be done.
    pub refuse: Vec<(String, String)>,
}

pub fn choose(services: &[Candidate]) -> Choice {
    let mut reasons: Vec<_> = services.iter().map(|it| it.reason.clone()).collect();
    // For each service, an installed server before it that is about to lose its memory.
    let mut emptied: Vec<Option<usize>> = vec![None; services.len()];
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (index, service) in services.iter().enumerate() {
            let is_repeated = |&at: &usize| reasons[at].is_some();
            let filler = |owner| {
                (0..services.len()).find(|it| services[*it].fills == Some(owner) && is_repeated(it))
            };
            let is_emptied = |at: &usize| {
                is_repeated(at)
                    && (services[*at].class == Class::InstalledServer || filler(*at).is_some())
            };
            let server =
                service.after.iter().find_map(|&at| Some(at).filter(is_emptied).or(emptied[at]));
            let step = service
                .after
                .iter()
                .copied()
                .find(|at| is_repeated(at) && services[*at].is_oneshot);
            let reason = match (step, server.filter(|_| service.is_oneshot)) {
                (Some(step), _) => Some(format!("{} runs again", services[step].name)),
                (_, Some(server)) => {
                    Some(format!("{} restarts, and may lose its data", services[server].name))
                }
                (None, None) => filler(service.fills.unwrap_or(index))
                    .map(|step| format!("the data is made anew for {}", services[step].name)),
            };
            has_grown |=
                std::mem::replace(&mut emptied[index], server).is_some() != server.is_some();
            if service.is_in_use && reasons[index].is_none() && reason.is_some() {
                (reasons[index], has_grown) = (reason, true);
            }
        }
    }
    let mut choice = Choice::default();
    for (service, reason) in services.iter().zip(reasons) {
        let list = if service.may_repeat { &mut choice.repeat } else { &mut choice.refuse };
        list.extend(reason.map(|reason| (service.name.clone(), reason)));
    }
    choice
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each service comes after the one before it, and those with these indices have changed.
    fn chain(classes: &[Class], changed: &[usize]) -> (String, String) {
        let candidate = |(index, &class): (usize, &Class)| Candidate {
            name: index.to_string(),
            after: index.checked_sub(1).into_iter().collect(),
            class,
            is_oneshot: matches!(class, Class::Build | Class::DataStep),
            may_repeat: class.may_repeat(),
            is_in_use: true,
            fills: None,
            reason: changed.contains(&index).then(String::new),
        };
        let Choice { repeat, refuse } =
            choose(&Vec::from_iter(classes.iter().enumerate().map(candidate)));
        let names = |list: Vec<(String, String)>| list.into_iter().map(|(name, _)| name).collect();
        (names(repeat), names(refuse))
    }

    #[test]
    fn a_step_takes_along_only_what_comes_directly_after_it() {
        let classes = [Class::Build, Class::Build, Class::App, Class::App];
        assert_eq!(chain(&classes, &[0]), ("012".into(), "".into()));
        assert_eq!(chain(&classes, &[2]), ("2".into(), "".into()));
    }

    #[test]
    fn an_installed_server_takes_along_every_step_after_it() {
        let classes = [Class::InstalledServer, Class::App, Class::DataStep];
        assert_eq!(chain(&classes, &[0]), ("0".into(), "2".into()));
        assert_eq!(chain(&classes, &[1]), ("1".into(), "".into()));
    }
}
