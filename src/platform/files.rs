//! Files and folders. Private ones are for this user alone, but on Windows take the rights of the folder above.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io,
    path::{Path, PathBuf},
};

/// Where this user's programs keep their settings.
pub(crate) fn config_folder() -> Option<PathBuf> {
    named_on_windows("APPDATA").or_else(dirs::config_dir)
}

/// Where they keep what belongs to this machine.
pub(crate) fn state_folder() -> Option<PathBuf> {
    named_on_windows("LOCALAPPDATA").or_else(dirs::state_dir).or_else(dirs::data_local_dir)
}

/// `dirs` asks the system there, and would not follow a variable that was changed, as it does elsewhere.
fn named_on_windows(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|folder| cfg!(windows) && folder.is_absolute())
}

/// Options for writing a private file.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// Creates `path`, and any folders that are missing above it.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path)
}

/// A path as git prints it. Only on Unix can it be other than UTF-8.
pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// A path as git reads it. On Windows it does not see that `a\.git` ends with the name `.git`.
pub(crate) fn path_for_git(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// Copies a file with its mode, or a link as a link.
pub(crate) fn copy_as_it_is(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if from.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    fs::copy(from, to).map(drop)
}

/// Removes a folder if it is there, with the read-only folders that some build tools leave in it.
pub(crate) fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut rest = vec![path.to_owned()];
            while let Some(entry) = rest.pop() {
                let metadata = entry.symlink_metadata()?;
                unlock(&entry, &metadata)?;
                if metadata.is_dir() {
                    rest.extend(entry.read_dir()?.flatten().map(|inner| inner.path()));
                }
            }
            fs::remove_dir_all(path)
        }
        removed => removed,
    }
}

/// Takes away what would keep `path`, or what is in it, from being removed.
#[cfg(unix)]
fn unlock(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.is_dir() {
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))
    } else {
        Ok(())
    }
}

/// Not every file system there removes a read-only file, such as an object of git's.
#[cfg(windows)]
#[expect(clippy::permissions_set_readonly_false, reason = "on Windows it gives nobody a right")]
fn unlock(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    let mut permissions = metadata.permissions();
    permissions.set_readonly(false);
    if metadata.is_symlink() { Ok(()) } else { fs::set_permissions(path, permissions) }
}

/// How many names a file has, where that can be known.
pub(crate) fn links(metadata: &fs::Metadata) -> u64 {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::nlink(metadata);
    #[cfg(not(unix))]
    return metadata.is_file().into();
}
