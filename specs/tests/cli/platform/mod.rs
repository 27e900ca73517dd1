//! Terminals, users, debuggers and containers around a run.

mod capabilities;
mod containers;
mod other_users;
mod sandboxes;
mod service_user;
mod terminal;
mod traced;
