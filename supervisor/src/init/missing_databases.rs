//! Offering a container for each database that the app may need and the draft does not start.

use super::databases::{self, Database};
use super::draft::{Draft, Env, Port, Service, port_variable};
use super::project::Project;

pub fn offer(project: &Project, draft: &mut Draft) {
    for (database, client) in databases::suggested(project) {
        let Database { name, port, image, .. } = *database;
        let is_it = |other: Option<&Database>| other.is_some_and(|it| it.name == name);
        let mut words = draft.services.iter().flat_map(|it| it.command.split(' '));
        if draft.compose.as_deref() == Some("true")
            || draft.containers.iter().any(|it| is_it(it.database))
            || words.any(|word| is_it(databases::of_image(word)))
        {
            continue;
        }
        let env = Env::from_iter(database.env.map(|(name, value)| (name.into(), value.into())));
        let notes = vec![format!(
            "Add it to the app's `after`, and give the app localhost:${{{}}} under `env`.",
            port_variable(name)
        )];
        let (image, port) = (Some(image), Port::Inside(port));
        let service = Service { name: name.into(), image, port, env, notes, ..Service::default() };
        let doubt = format!(
            "`{client}` suggests that the app needs {name}, which nothing here starts, so it would use your own"
        );
        draft.offer(doubt, service);
    }
}
