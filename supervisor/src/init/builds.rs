//! Adding the build that a server needs, so that it never serves an old one.

use std::collections::HashSet;
use std::path::PathBuf;

use indexmap::IndexMap;

use super::draft::{Draft, Service};
use super::project::{Project, here};
use super::servers::{Server, is_build};

pub fn add(project: &Project, draft: &mut Draft) {
    let builds = |step: &Service| project.programs(&step.cwd, &step.command).iter().any(is_build);
    if draft.services.iter().any(|service| service.oneshot && builds(service)) {
        return;
    }
    let command = project.manager.run("build");
    // A workspace's own build also makes the packages that a member imports.
    let covered: HashSet<_> =
        project.programs(here(), &command).into_iter().map(|it| it.dir).collect();
    let mut steps: IndexMap<PathBuf, Service> = IndexMap::new();
    for at in 0..draft.services.len() {
        let service = &draft.services[at];
        let Some(dir) = Server::of(project, &service.cwd, &service.command).needs_build else {
            continue;
        };
        let server = service.name.clone();
        let dir = if covered.contains(&dir) { here() } else { &dir };
        let Some(package) = project.package(dir).filter(|it| it.script("build").is_some()) else {
            continue;
        };
        let name = match steps.get(dir) {
            Some(step) => step.name.clone(),
            None => {
                let suffix = if dir == here() { "" } else { package.short_name() };
                let name = draft.free_name(&format!("build {suffix} {}", number(steps.len())));
                let mut step = Service::step(&name, &command, dir);
                step.notes.push(format!("guess: {server} serves what this builds"));
                steps.insert(dir.to_owned(), step);
                name
            }
        };
        draft.services[at].after.push(name);
    }
    draft.services.splice(..0, steps.into_values());
}

fn number(earlier: usize) -> String {
    if earlier == 0 { String::new() } else { (earlier + 1).to_string() }
}
