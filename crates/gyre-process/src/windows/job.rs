//! A job object: a set of processes that none of them can leave.

use std::{
    io,
    os::windows::io::{AsRawHandle, OwnedHandle},
    process::Child,
    ptr,
};

use windows_sys::Win32::{
    Foundation::HANDLE,
    System::JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
        SetInformationJobObject, TerminateJobObject,
    },
};

use super::{check, own};

const MAX_LISTED: usize = 1024;

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The documented way needs the handle of the first thread, which `std` does not give out.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub(super) struct Job(OwnedHandle);

impl Job {
    pub fn new() -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // The second keeps a crash from waiting in a dialog box.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        // SAFETY: the handle is new, and `limits` has the type and size that its class calls for.
        unsafe {
            let job = own(CreateJobObjectW(ptr::null(), ptr::null()))?;
            let (data, size) = (ptr::from_ref(&limits).cast(), size_of_val(&limits) as u32);
            check(SetInformationJobObject(
                job.as_raw_handle(),
                JobObjectExtendedLimitInformation,
                data,
                size,
            ))?;
            Ok(Self(job))
        }
    }

    /// Takes in a child that was created suspended, and so has started nothing yet, and lets it run.
    pub fn adopt(&self, child: &Child) -> io::Result<()> {
        // SAFETY: both handles are open.
        unsafe {
            check(AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()))?;
            match NtResumeProcess(child.as_raw_handle()) {
                0.. => Ok(()),
                status => Err(io::Error::other(format!("cannot resume the process: status {status:#x}"))),
            }
        }
    }

    /// The ids of the first thousand or so of its processes.
    pub fn members(&self) -> Vec<u32> {
        /// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room.
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            ids: [usize; MAX_LISTED],
        }
        let mut list = List { assigned: 0, listed: 0, ids: [0; MAX_LISTED] };
        let (data, size) = (ptr::from_mut(&mut list).cast(), size_of::<List>() as u32);
        // SAFETY: `list` is valid for `size` bytes. If there are more, the call fails but fills it all the same.
        unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                JobObjectBasicProcessIdList,
                data,
                size,
                ptr::null_mut(),
            )
        };
        list.ids.iter().take(list.listed as usize).map(|&id| id as u32).collect()
    }

    /// Returns before the processes are gone.
    pub fn kill(&self) {
        // SAFETY: the handle is open. A failure shows as members that stay.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}
