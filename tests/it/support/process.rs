//! Other processes, by their ids.

#[cfg(unix)]
pub use rustix::process::Signal;

#[cfg(unix)]
pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

/// Ends it with no warning, unless it has gone already.
pub fn kill(pid: u32) {
    #[cfg(unix)]
    let _ =
        rustix::process::kill_process(rustix::process::Pid::from_raw(pid.try_into().unwrap()).unwrap(), Signal::KILL);
    #[cfg(windows)]
    windows::kill(pid);
}

pub fn is_alive(pid: u32) -> bool {
    #[cfg(target_os = "linux")]
    return std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    #[cfg(all(unix, not(target_os = "linux")))]
    return rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid.try_into().unwrap()).unwrap())
        .is_ok();
    #[cfg(windows)]
    return windows::is_alive(pid);
}

#[cfg(windows)]
pub use windows::Job;

#[cfg(windows)]
#[expect(unsafe_code)]
mod windows {
    use std::{
        os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle},
        ptr::null,
    };

    use windows_sys::Win32::{
        Foundation::WAIT_TIMEOUT,
        System::{JobObjects::*, Threading::*},
    };

    fn open(pid: u32) -> Option<OwnedHandle> {
        unsafe { HandleOrNull::from_raw_handle(OpenProcess(PROCESS_ALL_ACCESS, 0, pid)) }.try_into().ok()
    }

    pub fn kill(pid: u32) {
        open(pid).map(|process| unsafe { TerminateProcess(process.as_raw_handle(), 1) });
    }

    pub fn is_alive(pid: u32) -> bool {
        open(pid).is_some_and(|process| unsafe { WaitForSingleObject(process.as_raw_handle(), 0) } == WAIT_TIMEOUT)
    }

    /// A job such as a client puts its server in. What is in it is killed when it is dropped.
    pub struct Job(#[expect(dead_code)] OwnedHandle);

    impl Job {
        pub fn around(pid: u32, may_leave: bool) -> Self {
            let job: OwnedHandle =
                unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) }.try_into().unwrap();
            let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
            limits.BasicLimitInformation.LimitFlags =
                JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | if may_leave { JOB_OBJECT_LIMIT_BREAKAWAY_OK } else { 0 };
            let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            assert_ne!(
                unsafe { SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size) },
                0
            );
            assert_ne!(unsafe { AssignProcessToJobObject(job.as_raw_handle(), open(pid).unwrap().as_raw_handle()) }, 0);
            Self(job)
        }
    }
}
