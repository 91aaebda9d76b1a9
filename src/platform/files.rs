//! Files and folders that only this user can read. On Windows they take the rights of the folder above.

use std::{
    fs::{DirBuilder, OpenOptions},
    io,
    path::Path,
};

/// Options for writing such a file.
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
