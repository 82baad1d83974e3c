//! What Windows tells of a process. One may vanish at any moment, so whatever cannot be read is left out.

use std::{
    ffi::OsString,
    os::windows::{
        ffi::OsStringExt,
        io::{AsRawHandle, OwnedHandle},
    },
    path::{Path, PathBuf},
    ptr, slice,
};

use windows_sys::{
    Wdk::System::Threading::{
        NtQueryInformationProcess, ProcessBasicInformation, ProcessCommandLineInformation,
    },
    Win32::{
        Foundation::UNICODE_STRING,
        System::{
            Diagnostics::ToolHelp::{
                CreateToolhelp32Snapshot, MODULEENTRY32W, Module32FirstW, Module32NextW, TH32CS_SNAPMODULE,
                TH32CS_SNAPMODULE32,
            },
            Threading::{
                OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_QUERY_LIMITED_INFORMATION,
                QueryFullProcessImageNameW,
            },
        },
    },
};

use super::{check, own};
use crate::process::{self, Process};

const MAX_TEXT_UNITS: usize = 32 << 10;

/// These processes, parents first, less the console host that Windows adds by itself.
pub(super) fn describe(pids: &[u32]) -> Vec<Process> {
    let mut table: Vec<_> = pids.iter().filter_map(|&pid| entry(pid)).collect();
    table.retain(|process| !process.name.eq_ignore_ascii_case("conhost.exe"));
    let listed: Vec<_> = table.iter().map(|process| process.pid).collect();
    for orphan in table.iter_mut().filter(|process| !listed.contains(&process.parent)) {
        orphan.parent = 0;
    }
    process::descendants(table, 0)
}

fn entry(pid: u32) -> Option<Process> {
    let mut basics = PROCESS_BASIC_INFORMATION::default();
    let mut path = vec![0; MAX_TEXT_UNITS];
    let mut length = path.len() as u32;
    // SAFETY: the handle is new, and each buffer is valid for the size given.
    let handle = unsafe {
        let handle = own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid)).ok()?;
        let (data, size) = (ptr::from_mut(&mut basics).cast(), size_of_val(&basics) as u32);
        NtQueryInformationProcess(
            handle.as_raw_handle(),
            ProcessBasicInformation,
            data,
            size,
            ptr::null_mut(),
        );
        check(QueryFullProcessImageNameW(handle.as_raw_handle(), 0, path.as_mut_ptr(), &mut length)).ok()?;
        handle
    };
    let path = String::from_utf16_lossy(&path[..length as usize]);
    Some(Process {
        pid,
        parent: basics.InheritedFromUniqueProcessId as u32,
        depth: 0,
        name: Path::new(&path).file_name()?.to_string_lossy().into_owned(),
        command_line: command_line(&handle).unwrap_or(path),
        state: "running".to_owned(),
    })
}

fn command_line(process: &OwnedHandle) -> Option<String> {
    let mut buffer = vec![0u64; MAX_TEXT_UNITS / 4 + 4];
    let (data, size) = (buffer.as_mut_ptr().cast(), size_of_val(&buffer[..]) as u32);
    // SAFETY: the buffer is aligned. On success it starts with a `UNICODE_STRING` that points into it.
    unsafe {
        let status = NtQueryInformationProcess(
            process.as_raw_handle(),
            ProcessCommandLineInformation,
            data,
            size,
            ptr::null_mut(),
        );
        let text = &*buffer.as_ptr().cast::<UNICODE_STRING>();
        (status >= 0 && text.Length > 0).then(|| {
            String::from_utf16_lossy(slice::from_raw_parts(text.Buffer, usize::from(text.Length / 2)))
        })
    }
}

/// The process's program, and then its libraries.
pub(crate) fn loaded_files(pid: u32) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut module = MODULEENTRY32W { dwSize: size_of::<MODULEENTRY32W>() as u32, ..Default::default() };
    // SAFETY: the handle is new, and `module` states its own size.
    unsafe {
        let Ok(snapshot) = own(CreateToolhelp32Snapshot(TH32CS_SNAPMODULE | TH32CS_SNAPMODULE32, pid)) else {
            return files;
        };
        let mut found = Module32FirstW(snapshot.as_raw_handle(), &mut module);
        while found != 0 {
            let path = module.szExePath.split(|&unit| unit == 0).next().unwrap_or_default();
            files.push(OsString::from_wide(path).into());
            found = Module32NextW(snapshot.as_raw_handle(), &mut module);
        }
    }
    files
}
