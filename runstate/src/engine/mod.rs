//! A container engine: asking it, and making and removing a run's containers, volumes and networks.

mod api;
mod locate;
mod resources;

pub use api::{Engine, EngineError, PATIENCE, image_id};
pub use locate::locate;
pub use resources::Resources;
