//! What a store's directory holds beside its log and indexes. Everything here blocks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::format::VERSION;

/// An empty file whose name ends in the format's version, so that it appears whole or not at all.
const FORMAT: &str = "format-";

/// Present while a backup is being written.
const INCOMPLETE: &str = "incomplete-backup";

pub(super) fn log_in(directory: &Path) -> PathBuf {
    directory.join("log")
}

pub(super) fn index_in(directory: &Path, shard: usize) -> PathBuf {
    directory.join("index").join(shard.to_string())
}

/// Creates the directory if need be, and refuses one that this release must not touch.
pub(super) fn check(directory: &Path) -> Result<()> {
    let names = list(directory)?;
    let formats = names.iter().filter_map(|name| name.strip_prefix(FORMAT)?.parse().ok());
    let (has, shown) = (|name| names.iter().any(|held| held == name), directory.display());
    match formats.max() {
        Some(found) if found > VERSION => Err(Error::NewerFormat { found, supported: VERSION }),
        _ if has(INCOMPLETE) => Err(Error::damaged(format!("{shown} is an unfinished backup"))),
        Some(_) if !holds_a_file(&log_in(directory))? => {
            Err(Error::damaged(format!("{shown} has lost its log")))
        }
        _ => Ok(()),
    }
}

/// Records the format, once the log exists.
pub(super) fn stamp(directory: &Path) -> Result<()> {
    touch(directory, &format!("{FORMAT}{VERSION}"))
}

pub(super) fn begin_backup(directory: &Path) -> Result<()> {
    let is_part_of_a_store = |folder: &Path| {
        let stamp = folder.with_file_name(format!("{FORMAT}{VERSION}"));
        (folder.ends_with("log") || folder.ends_with("index")) && stamp.exists()
    };
    if let Some(part) = directory.ancestors().find(|folder| is_part_of_a_store(folder)) {
        let shown = part.display();
        return Err(Error::Invalid(format!("a backup cannot go within {shown}, part of a store")));
    }
    if !list(directory)?.iter().all(|name| name == "lost+found") {
        let shown = directory.display();
        return Err(Error::Invalid(format!(
            "a backup needs an empty directory, and {shown} is not"
        )));
    }
    touch(directory, INCOMPLETE)
}

pub(super) fn finish_backup(directory: &Path) -> Result<()> {
    fs::remove_file(directory.join(INCOMPLETE)).map_err(Error::io(directory))?;
    sync_directory(directory)
}

pub(super) fn sync_directory(directory: &Path) -> Result<()> {
    // Elsewhere a directory cannot be opened as a file, and its entries need no sync.
    if cfg!(unix) {
        File::open(directory).and_then(|file| file.sync_all()).map_err(Error::io(directory))?;
    }
    Ok(())
}

fn list(directory: &Path) -> Result<Vec<String>> {
    let missing = directory.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(directory).map_err(Error::io(directory))?;
    directory.ancestors().skip(1).take(missing).try_for_each(sync_directory)?;
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let names = fs::read_dir(directory).and_then(|list| list.map(|e| e.map(name)).collect());
    names.map_err(Error::io(directory))
}

fn holds_a_file(directory: &Path) -> Result<bool> {
    Ok(directory.is_dir() && list(directory)?.iter().any(|name| directory.join(name).is_file()))
}

fn touch(directory: &Path, name: &str) -> Result<()> {
    File::create(directory.join(name)).map_err(Error::io(directory))?;
    sync_directory(directory)
}
