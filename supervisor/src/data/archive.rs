//! A copy's file: the tar stream, the notes as JSON, the length of each, and a digest of both.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

const BUFFER: usize = 256 << 10;
const LONGEST_NOTES: u64 = 16 << 20;
const TAIL: u64 = 24;

/// What a later run needs beside the files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notes {
    /// Of the steps.
    pub exports: Vec<(String, String)>,
    /// The program that has written the data, which a command may reach by a way that no key shows.
    pub server: Option<Stamp>,
}

/// A file as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(PathBuf, u64, i64, i64);

impl Stamp {
    pub fn of(path: PathBuf) -> Option<Self> {
        let found = path.metadata().ok()?;
        Some(Self(path, found.len(), found.mtime(), found.mtime_nsec()))
    }

    pub fn is_current(&self) -> bool {
        Self::of(self.0.clone()).as_ref() == Some(self)
    }
}

/// The open file stays readable, whatever becomes of its name.
#[derive(Debug)]
pub struct Archive {
    pub file: File,
    pub notes: Notes,
    tar_length: u64,
    notes_length: u64,
    digest: u64,
}

/// Reads or writes a file from its beginning, and digests what passes.
struct Pass<'a> {
    file: &'a File,
    offset: u64,
    digest: Xxh3,
    is_cancelled: &'a AtomicBool,
}

impl<'a> Pass<'a> {
    fn new(file: &'a File, is_cancelled: &'a AtomicBool) -> Self {
        Self { file, offset: 0, digest: Xxh3::new(), is_cancelled }
    }

    fn note(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.offset += bytes.len() as u64;
        self.digest.update(bytes);
        if self.is_cancelled.load(Relaxed) {
            Err(io::Error::other("the run is ending"))
        } else {
            Ok(bytes.len())
        }
    }
}

impl Read for Pass<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.note(&buffer[..length])
    }
}

impl Write for Pass<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write_at(bytes, self.offset)?;
        self.note(&bytes[..length])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn damaged() -> io::Error {
    io::Error::other("the copy is damaged")
}

impl Archive {
    pub(super) fn write(
        file: File,
        notes: Notes,
        is_cancelled: &AtomicBool,
        pack: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut sink = BufWriter::with_capacity(BUFFER, Pass::new(&file, is_cancelled));
        pack(&mut sink)?;
        let mut pass = sink.into_inner()?;
        let (tar_length, json) = (pass.offset, serde_json::to_vec(&notes)?);
        pass.write_all(&json)?;
        let (notes_length, digest) = (json.len() as u64, pass.digest.digest());
        pass.write_all([tar_length, notes_length, digest].map(u64::to_le_bytes).as_flattened())?;
        Ok(Self { file, notes, tar_length, notes_length, digest })
    }

    /// Only `read` shows whether it is whole.
    pub(super) fn open(file: File) -> io::Result<Self> {
        let (end, mut tail) =
            (file.metadata()?.len().checked_sub(TAIL).ok_or_else(damaged)?, [[0; 8]; 3]);
        file.read_exact_at(tail.as_flattened_mut(), end)?;
        let [tar_length, notes_length, digest] = tail.map(u64::from_le_bytes);
        if notes_length > LONGEST_NOTES || tar_length.checked_add(notes_length) != Some(end) {
            return Err(damaged());
        }
        let mut json = vec![0; notes_length as usize];
        file.read_exact_at(&mut json, tar_length)?;
        Ok(Self { notes: serde_json::from_slice(&json)?, file, tar_length, notes_length, digest })
    }

    /// `unpack` gets the tar stream and its length. The check comes last, so that all is read once.
    pub(super) fn read(
        &self,
        is_cancelled: &AtomicBool,
        unpack: impl FnOnce(&mut dyn Read, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let whole = Pass::new(&self.file, is_cancelled).take(self.tar_length + self.notes_length);
        let mut source = BufReader::with_capacity(BUFFER, whole);
        unpack(&mut (&mut source).take(self.tar_length), self.tar_length)?;
        io::copy(&mut source, &mut io::sink())?;
        if source.get_ref().get_ref().digest.digest() == self.digest {
            Ok(())
        } else {
            Err(damaged())
        }
    }
}
