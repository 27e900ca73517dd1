//! Saving a stopped service's data, and putting it back. A copy is one tar file, which is also what
//! an engine gives and takes.

mod archive;
mod cache;
mod directory;
mod volume;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;

pub use archive::{Archive, Notes, Stamp};
pub use cache::Cache;

use crate::model::DataPlace;

/// Takes away what is there, for steps that begin with nothing.
pub fn clear(place: &DataPlace, is_first: bool, run_dir: &Path) -> io::Result<()> {
    match place {
        DataPlace::Directory { dir, tmp, user, is_made_by_a_step } => {
            if !is_first {
                directory::remove(tmp, dir)?;
            }
            if *is_made_by_a_step { Ok(()) } else { directory::create(tmp, dir, *user) }
        }
        DataPlace::Volume { .. } if is_first => Ok(()),
        DataPlace::Volume { name, .. } => volume::remove(name, run_dir),
    }
}

/// Into an empty file.
pub fn save(
    place: &DataPlace,
    notes: Notes,
    file: File,
    run_dir: &Path,
    is_cancelled: &AtomicBool,
) -> io::Result<Archive> {
    Archive::write(file, notes, is_cancelled, |sink| match place {
        DataPlace::Directory { dir, tmp, .. } => directory::pack(tmp, dir, sink),
        DataPlace::Volume { name, dir, container } => {
            volume::pack(container, name, dir, run_dir, sink)
        }
    })
}

/// After an error, anything may be there.
pub fn restore(
    place: &DataPlace,
    archive: &Archive,
    run_dir: &Path,
    is_cancelled: &AtomicBool,
) -> io::Result<()> {
    archive.read(is_cancelled, |source, length| match place {
        DataPlace::Directory { dir, tmp, user, .. } => directory::unpack(tmp, dir, *user, source),
        DataPlace::Volume { name, container, .. } => {
            volume::unpack(container, name, run_dir, source, length)
        }
    })
}
