//! One way to a run, for every command: finding it, waiting for it, starting it or attaching to
//! it, and ending it. No verdict is made here. It is the machine's, or is read from the journal.

mod announcement;
mod caller;
mod fresh;
mod launcher;
mod log_source;
mod refresh;
mod reporters;
mod request;
mod run_end;
mod settings;
mod shared_run;
mod snapshot;
mod stack_request;
mod supervise;
mod target;
mod workspace;

pub use announcement::{Announcement, ServiceAddress};
pub use caller::Message;
pub use fresh::replace_live_run;
pub use launcher::Launcher;
pub use log_source::LogSource;
pub use refresh::Refresh;
pub use reporters::replace_reports;
pub use request::ask;
pub use run_end::end_run;
pub use settings::Settings;
pub use snapshot::{Freshness, RunSnapshot, Standing, listed_runs, survey};
pub use stack_request::StackChoice;
pub use supervise::supervise;
pub use target::{Command, Target};
pub use workspace::{RunChoice, Workspace, open_state, variable};
