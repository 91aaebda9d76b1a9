//! The file system under a path.

use std::{fs::File, io, path::Path};

/// Tells the file at `path` from one that has taken its place. It is `None` if there is no such file.
pub(crate) fn identity(path: &Path) -> io::Result<Option<u64>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        #[cfg(unix)]
        found => found.map(|file| Some(std::os::unix::fs::MetadataExt::ino(&file))),
        // There a file that is open cannot be replaced.
        #[cfg(not(unix))]
        found => found.map(|_| Some(0)),
    }
}

/// The bytes that this user may still write, where that can be known.
pub(crate) fn free_bytes(path: &Path) -> Option<u64> {
    #[cfg(unix)]
    return rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    #[cfg(windows)]
    return super::win32::free_bytes(path.ancestors().find(|it| it.is_dir())?).ok();
}

/// Makes `file` take up `bytes` on the disk. A file that is only made longer takes up none.
pub(crate) fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    return Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes)?);
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    return file.set_len(bytes);
}

/// The name of the network file system that holds `path`, if one does and this system tells.
pub(crate) fn network_file_system(path: &Path) -> Option<&'static str> {
    #[cfg(target_os = "linux")]
    return named(rustix::fs::statfs(path).ok()?.f_type as u32);
    // The flag is MNT_LOCAL.
    #[cfg(target_os = "macos")]
    return (rustix::fs::statfs(path).ok()?.f_flags & 0x1000 == 0).then_some("a network volume");
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    return path.to_str()?.starts_with(r"\\?\UNC\").then_some("SMB");
}

/// The numbers are those of statfs(2).
#[cfg(target_os = "linux")]
fn named(magic: u32) -> Option<&'static str> {
    Some(match magic {
        0x6969 => "NFS",
        0x517b | 0xfe53_4d42 | 0xff53_4d42 => "SMB",
        0x0102_1997 => "9P",
        0x00c3_6400 => "Ceph",
        0x5346_414f | 0x6b41_4653 => "AFS",
        0x6573_5546 => "FUSE, which may be remote",
        _ => return None,
    })
}
