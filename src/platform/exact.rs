//! Reading and writing at a path that has been judged, and has no links in it.
//!
//! Another program may put a link there in the meantime. On Linux the kernel is asked what was really opened.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

/// Opens a file or a folder for reading. It does not wait for the other end of a pipe.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::custom_flags(
        &mut options,
        windows_sys::Win32::Storage::FileSystem::FILE_FLAG_BACKUP_SEMANTICS,
    );
    let file = options.read(true).open(path)?;
    match handle(&file) {
        Some(handle) if handle.read_link()? != path => Err(io::Error::other("it has become a link, or was moved")),
        _ => Ok(file),
    }
}

/// Gives the file these contents, all at once. It keeps its mode and its owner, and missing folders are made.
pub(crate) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    let pinned = cfg!(target_os = "linux").then(|| open(folder)).transpose()?;
    let folder = pinned.as_ref().and_then(handle).unwrap_or_else(|| folder.to_owned());
    let (draft, path) = (folder.join(format!(".callboard-{}", uuid::Uuid::new_v4())), folder.join(name));

    let mut file = File::create_new(&draft)?;
    let mut fill = || {
        if let Some(old) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) {
            // Only root may give a file away, and only root would otherwise take it over.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
            }
            file.set_permissions(old.permissions())?;
        }
        file.write_all(contents)
    };
    let filled = fill();
    drop(file);
    filled.and_then(|()| fs::rename(&draft, &path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A path that leads to `file` wherever it has gone.
fn handle(file: &File) -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    return Some(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into())
        .filter(|path: &PathBuf| path.is_symlink());
    #[cfg(not(target_os = "linux"))]
    return Some(file).and(None);
}
