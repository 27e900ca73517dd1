//! Run-state.
