//! Starting services, and knowing that they are ready.

mod captures;
mod http_probe;
mod notify;
mod ports;
mod probe_tables;
mod readiness;
mod services;
mod waits;
