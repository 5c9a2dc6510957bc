//! Recording what a program means to do to attributes, from its command line as it starts.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::libc;
use nix::sys::stat::SFlag;

use super::caller::{Caller, files_below, is_kind, own_link, place_of};
use super::commands::{Chmod, Cp, InstallFolders, crosses_mounts, is_watched, searches, words_of};
use super::journal::Journal;
use crate::sandbox::spec::Change;

/// Takes the arguments of `execve`.
pub fn note_start(journal: &mut Journal, caller: &Caller, [program, line]: [u64; 2]) -> Option<()> {
    let (thread, open) = (caller.0, |path: &Path| open(caller, path));
    journal.forget_thread(thread);
    // A search of `PATH` tries programs that do not exist.
    open(&caller.path(program).ok().filter(|it| is_watched(it))?)?;
    let line = caller.list(line).ok()?;
    if let Some(chmod) = words_of("chmod", &line).map(Chmod::parse) {
        // It may skip each file whose mode seems right.
        for file in chmod.files.iter().filter_map(|it| open(it)) {
            if chmod.is_recursive {
                files_below(&file).for_each(|it| note_intent(journal, thread, &it, &chmod));
            }
            note_intent(journal, thread, &file, &chmod);
        }
    } else if let Some(cp) = words_of("cp", &line).and_then(Cp::parse) {
        let copies = cp.copies(caller, |place| journal.may_have_attributes(place));
        for folder in copies.iter().filter(|it| it.is_merged).filter_map(|it| open(&it.to)) {
            journal.keep_groups_in(&folder);
        }
        journal.add_copies(thread, copies);
    } else if let Some(install) = words_of("install", &line).and_then(InstallFolders::parse) {
        for path in &install.folders {
            let (changes, place) = (install.changes(), caller.future_place(path));
            if let Some(folder) = open(path) {
                changes.for_each(|it| journal.add(thread, &folder, it));
            } else if let Some(place) = place {
                changes.for_each(|it| journal.add_ahead(&place, it));
            }
        }
    } else if let Some(words) = words_of("find", &line) {
        for (folder, sought) in searches(words) {
            let Some(folder) = open(folder) else { continue };
            let mounted = if crosses_mounts(words) { mounts_in(caller, &folder) } else { vec![] };
            for folder in mounted.into_iter().chain([folder]) {
                journal.add(thread, &folder, Change::Searched(sought));
            }
        }
    }
    Some(())
}

/// What `chmod` means to do to `file`, whatever the file seems to have.
pub fn note_intent(journal: &mut Journal, thread: u32, file: &OwnedFd, chmod: &Chmod<'_>) {
    let is_folder = is_kind(file, SFlag::S_IFDIR);
    match chmod.cleared_bits(is_folder) {
        0 => {}
        bits => journal.add(thread, file, Change::Cleared(bits)),
    }
    if is_folder {
        journal.add(thread, file, Change::Permissions(chmod.given_bits()));
    }
}

fn open(caller: &Caller, path: &Path) -> Option<OwnedFd> {
    caller.open_at(libc::AT_FDCWD, path, 0).ok()
}

/// The build's `src` and `inputs`, if they are inside `folder`.
fn mounts_in(caller: &Caller, folder: &OwnedFd) -> Vec<OwnedFd> {
    let inputs = open(caller, "/in".as_ref()).and_then(|it| fs::read_dir(own_link(&it)).ok());
    let inputs =
        inputs.into_iter().flatten().flatten().map(|it| Path::new("/in").join(it.file_name()));
    let Ok(top) = place_of(folder) else { return Vec::new() };
    inputs
        .chain(["/src".into()])
        .filter(|it| it.starts_with(&top))
        .filter_map(|it| open(caller, &it))
        .collect()
}
