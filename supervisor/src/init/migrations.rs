//! The step that makes the database's tables. It is live only on a database that is the run's own.

use std::path::Path;

use super::draft::{Container, Draft, Service, port_variable};
use super::project::{Project, files, here};
use super::text::pattern;
use super::{databases, harm};

pub fn add(project: &Project, draft: &mut Draft) {
    let is_unreached = |it: &&Container| it.database.is_some() && !is_reached(it);
    for Container { name, .. } in draft.containers.iter().filter(is_unreached) {
        let variable = port_variable(name);
        draft.doubts.push(format!(
            "the app is not known to use {name}: see that its settings lead to localhost:${variable}"
        ));
    }
    let migrates = |it: &Service| pattern!(r"migrat|alembic|db upgrade").is_match(&it.command);
    if !draft.has_server() || draft.services.iter().any(migrates) {
        return;
    }
    let Some(command) = command(project) else { return };
    let mut step = Service::step(&draft.free_name("migrate"), &command, here());
    step.after = draft.containers.iter().map(|it| it.name.clone()).collect();
    let holds_tables = |it: &&Container| it.database.is_some_and(|it| it.name != "redis");
    if draft.containers.iter().filter(holds_tables).any(is_reached) || makes_a_new_file(project) {
        for server in draft.services.iter_mut().filter(|it| !it.oneshot) {
            server.after.push(step.name.clone());
        }
        draft.services.insert(0, step);
    } else {
        step.notes
            .push("Once the database is the run's own, add this to the app's `after`.".into());
        draft
            .offer(format!("`{command}` is left out, since it may change your own database"), step);
    }
}

fn command(project: &Project) -> Option<String> {
    if let Some(command) = project.python.as_ref().and_then(|app| app.migration()) {
        return Some(command);
    }
    if Path::new("prisma/migrations").is_dir() {
        return Some(project.manager.exec("prisma migrate deploy"));
    }
    let root = project.root()?;
    let names = ["db:migrate", "migrate", "migration:run"].into_iter();
    let mut commands =
        names.filter(|it| root.script(it).is_some()).map(|it| project.manager.run(it));
    commands.find(|command| harm::of(project, here(), command).is_none())
}

/// Whether the draft gives the app its address, or the project's first such URL is its own.
fn is_reached(container: &Container) -> bool {
    let Some(database) = container.database else { return false };
    let url = pattern!(
        r"(?m)^[^#\n]*\b(postgres|mysql|mongodb|redis)[\w+]*://(?:\S*@)?([\w.-]+)(?::(\d+))?"
    );
    let address_in = |file: &str| {
        let text = files::read(Path::new(file))?;
        let found = url.captures_iter(&text).find(|found| &found[1] == database.name)?;
        let port = found.get(3).map_or(Some(database.port), |it| it.as_str().parse().ok());
        Some(["localhost", "127.0.0.1"].contains(&&found[2]) && port == container.port)
    };
    container.is_addressed
        || [".env.local", ".env", "alembic.ini"].into_iter().find_map(address_in) == Some(true)
}

/// Whether it is Django on SQLite, with no data yet.
fn makes_a_new_file(project: &Project) -> bool {
    let paths = files::below(here());
    let settings =
        paths.iter().find(|it| it.ends_with("settings.py")).and_then(|it| files::read(it));
    let is_data = |it: &Path| it.extension().is_some_and(|it| it == "sqlite3" || it == "db");
    settings.is_some_and(|it| it.contains("backends.sqlite3") && !it.contains("DATABASE_URL"))
        && databases::suggested(project).iter().all(|it| it.0.name == "redis")
        && !paths.iter().any(|path| is_data(path))
}
