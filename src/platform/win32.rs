//! The calls to Windows that the standard library lacks.

#![expect(unsafe_code, reason = "each function is one call to the system")]

use std::{
    io::{self, PipeReader},
    os::windows::{
        ffi::OsStrExt,
        io::{AsRawHandle, HandleOrNull, OwnedHandle},
    },
    path::Path,
    ptr::{null, null_mut},
};

use tokio::process::Child;
use windows_sys::Win32::{
    Foundation::{HANDLE, NTSTATUS},
    Storage::FileSystem::GetDiskFreeSpaceExW,
    System::{
        JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
            JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
            JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation, QueryInformationJobObject,
            SetInformationJobObject, TerminateJobObject,
        },
        Pipes::PeekNamedPipe,
    },
};

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// A set of processes that ends when this is dropped. None can leave it: Git's bash would, if it were allowed to.
pub(super) struct Job(OwnedHandle);

impl Job {
    pub fn new() -> io::Result<Self> {
        // SAFETY: both arguments may be null, and nothing else owns the new handle.
        let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = Self(handle.try_into().map_err(|_| io::Error::last_os_error())?);
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the structure is the one that the class names, and has that size.
        checked(unsafe { SetInformationJobObject(job.0.as_raw_handle(), class, (&raw const limits).cast(), size) })?;
        Ok(job)
    }

    pub fn add(&self, child: &Child) -> io::Result<()> {
        // SAFETY: both handles are open.
        checked(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), handle(child)?) })
    }

    pub fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    /// It counts as empty if that cannot be told.
    pub fn is_empty(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (class, size) = (JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        // SAFETY: the structure is the one that the class names, and has that size.
        unsafe { QueryInformationJobObject(self.0.as_raw_handle(), class, (&raw mut counts).cast(), size, null_mut()) };
        counts.ActiveProcesses == 0
    }
}

/// Lets a child run that was started suspended. The documented way needs its thread's handle, which std does not give.
pub(super) fn resume(child: &Child) -> io::Result<()> {
    // SAFETY: the handle is open.
    match unsafe { NtResumeProcess(handle(child)?) } {
        0.. => Ok(()),
        status => Err(io::Error::other(format!("it could not be resumed (status {status:#x})"))),
    }
}

/// Keeps every handle that this process inherited from its children, but for those that a command names.
#[cfg(feature = "cli")]
pub(super) fn keep_handles_from_children() {
    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    // Nothing lists them. They are small multiples of four, and a number that is no handle is refused.
    for number in (4..1 << 16).step_by(4) {
        // SAFETY: it changes one flag, and neither closes nor uses the object.
        unsafe { SetHandleInformation(std::ptr::without_provenance_mut(number), HANDLE_FLAG_INHERIT, 0) };
    }
}

pub(super) fn bytes_in(pipe: &PipeReader) -> io::Result<u64> {
    let mut bytes = 0;
    // SAFETY: the handle is open, and what is not asked for may be null.
    checked(unsafe { PeekNamedPipe(pipe.as_raw_handle(), null_mut(), 0, null_mut(), &raw mut bytes, null_mut()) })?;
    Ok(bytes.into())
}

pub(super) fn free_bytes(folder: &Path) -> io::Result<u64> {
    let (name, mut bytes) = (Vec::from_iter(folder.as_os_str().encode_wide().chain([0])), 0);
    // SAFETY: the name ends with a zero, and what is not asked for may be null.
    checked(unsafe { GetDiskFreeSpaceExW(name.as_ptr(), &raw mut bytes, null_mut(), null_mut()) })?;
    Ok(bytes)
}

fn handle(child: &Child) -> io::Result<HANDLE> {
    child.raw_handle().ok_or_else(|| io::Error::other("it has ended"))
}

fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
