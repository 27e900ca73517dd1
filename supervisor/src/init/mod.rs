//! `init`: a first smoke.toml, from what the project already uses.
//!
//! `project` reads the files with the help of `text`, and one of `sources` fills a `Draft`. The
//! other modules complete it. Nothing of the project's is executed.

mod builds;
mod compose;
mod databases;
mod draft;
mod harm;
mod migrations;
mod missing_databases;
mod ports;
mod project;
mod reach;
mod render;
mod servers;
mod sources;
mod test_choice;
mod test_setup;
mod text;
mod user_steps;

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::config::{FILE_NAME, MOST_SERVICES};
use crate::model::single_line;
use draft::Draft;
use project::Project;

/// Writes the file in the working directory, and returns what to tell the user.
pub fn write_config() -> Result<Vec<String>, Box<dyn Error>> {
    let exists = || format!("{FILE_NAME} exists already, and was left untouched");
    if Path::new(FILE_NAME).symlink_metadata().is_ok() {
        return Err(exists().into());
    }
    let project = Project::read()?;
    let mut draft = sources::draft(&project)?;
    check_size(&project, &draft)?;
    compose::add(&mut draft);
    missing_databases::offer(&project, &mut draft);
    migrations::add(&project, &mut draft);
    ports::settle(&project, &mut draft);
    builds::add(&project, &mut draft);
    harm::set_aside(&project, &mut draft);
    reach::judge(&project, &mut draft);
    test_setup::complete(&project, &mut draft);
    user_steps::add(&project, &mut draft);
    check_size(&project, &draft)?;
    File::create_new(FILE_NAME)
        .and_then(|mut file| file.write_all(render::toml(&draft).as_bytes()))
        .map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => exists(),
            _ => format!("cannot write {FILE_NAME}: {cause}"),
        })?;
    Ok(summary(&draft))
}

fn check_size(project: &Project, draft: &Draft) -> Result<(), String> {
    let problem = if !project.affords(0) {
        "the scripts of package.json lead to more commands than `init` can follow".to_owned()
    } else if draft.services.len() > MOST_SERVICES {
        format!("the project has over {MOST_SERVICES} services, which is a run's limit")
    } else {
        return Ok(());
    };
    Err(format!(
        "{problem}\nrun `init` in the directory of one package, or write {FILE_NAME} by hand"
    ))
}

fn summary(draft: &Draft) -> Vec<String> {
    let from = match draft.sources.as_slice() {
        [] => "as a template".to_owned(),
        sources => format!("from {}", sources.join(" and ")),
    };
    let mut lines = vec![format!("wrote {FILE_NAME} {from}")];
    for (heading, items) in [("look over:", &draft.doubts), ("first:", &draft.user_steps)] {
        lines.extend((!items.is_empty()).then(|| heading.to_owned()));
        lines.extend(
            items.iter().map(|it| format!("  - {}", single_line(it.replace('\n', " ").as_bytes()))),
        );
    }
    lines.push(match draft.has_server() || draft.compose.is_some() {
        true => "next: neo-harness run".to_owned(),
        false => format!("next, with your server in {FILE_NAME}: neo-harness check"),
    });
    lines
}
