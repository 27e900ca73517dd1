//! The server of a Django, FastAPI or Flask app, and its end-to-end tests.

use std::path::Path;

use crate::init::draft::{Draft, Port, Service, Test};
use crate::init::project::{Project, here};
use crate::init::text::shell;

pub fn read(project: &Project, draft: &mut Draft) {
    let Some(app) = &project.python else { return };
    draft.add(Service { port: Port::Undecided, ..Service::new("web", &app.server(), here()) });
    draft.credit(&app.file.to_string_lossy());
    let folders = ["tests/smoke", "tests/e2e", "smoke", "e2e"];
    let folder = folders.into_iter().find(|it| Path::new(it).is_dir());
    if let Some((tests, folder)) = app.tests().filter(|_| draft.test.is_none()).zip(folder) {
        draft.test = Some(Test::new(&format!("{tests} {}", shell::quote(folder))));
    }
}
