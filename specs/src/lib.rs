//! Support for the specs.
