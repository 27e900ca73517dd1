//! `client --idle`: a runner that only lists its tests needs the variables, but no service.

use std::path::Path;

use crate::config::{Checkout, Loaded, Lookup, Loose, ProbeTable, ServiceConfig};
use crate::plan::Overrides;
use crate::session::{StackChoice, open_state, variable};

/// The same stack with `autostart = false` throughout. `None` if the usual way is better: there is
/// a run to use, only a running service can give a variable, or an error is to be explained.
pub fn idle(choice: &StackChoice, state_dir: Option<&Path>) -> Option<StackChoice> {
    let checkout = Checkout::find(choice.config.as_deref().map_or(Lookup::Nearest, Lookup::File));
    let checkout = checkout.ok().filter(|_| !choice.no_config && choice.services.is_empty())?;
    // A pipe cannot be read twice.
    let config = checkout.config.clone().filter(|path| path.is_file())?;
    let (runs, around) =
        (open_state(state_dir).ok()?.live_runs().ok()?, variable("NEO_HARNESS_RUN"));
    let mut usable = runs.iter().filter(|run| run.is_shared || around == Some(run.id.to_string()));
    let services = Loaded::of(&checkout, &mut |_| false).ok()?.config.services?;
    if usable.any(|run| run.config_path() == Some(&config)) || services.values().any(captures) {
        return None;
    }
    let services = (services.into_iter())
        .map(|(name, service)| (name.value, ServiceConfig { autostart: Some(false), ..service }));
    Some(StackChoice {
        config: Some(config),
        services: services.collect(),
        overrides: Overrides { only: Vec::new(), log_dir: None, ..choice.overrides.clone() },
        ..choice.clone()
    })
}

fn captures(service: &ServiceConfig) -> bool {
    let is_capture = |table: &ProbeTable| table.capture == Some(true);
    match service.ready.as_ref().map(|probes| &probes.value) {
        Some(Loose::Table(table)) => is_capture(table),
        Some(Loose::List(probes)) => {
            probes.iter().any(|it| matches!(&it.value, Loose::Table(table) if is_capture(table)))
        }
        Some(Loose::Text(_)) | None => false,
    }
}
