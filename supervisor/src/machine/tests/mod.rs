//! The machine by itself, with no processes and no clock.

mod any_check;
mod any_order;
mod attached;
mod deaths;
mod overlaps;
mod requests;
mod runs;
mod script;
mod starts;
mod waits;
