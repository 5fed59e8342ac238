//! The calls by which macOS describes a process. Most are refused for another user's.

use std::{ffi::c_void, mem::MaybeUninit, ptr, sync::LazyLock, time::Duration};

/// The kernel's record of a process, even of a zombie.
pub fn bsd_info(pid: i32) -> Option<libc::proc_bsdinfo> {
    const ZOMBIES_TOO: u64 = 1;
    // SAFETY: this flavor writes this struct, which holds only numbers.
    unsafe { pid_info(pid, libc::PROC_PIDTBSDINFO, ZOMBIES_TOO) }
}

pub fn task_info(pid: i32) -> Option<libc::proc_taskinfo> {
    // SAFETY: this flavor writes this struct, which holds only numbers.
    unsafe { pid_info(pid, libc::PROC_PIDTASKINFO, 0) }
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn pid_info<T>(pid: i32, flavor: i32, argument: u64) -> Option<T> {
    let (mut info, size) = (MaybeUninit::<T>::uninit(), i32::try_from(size_of::<T>()).ok()?);
    // SAFETY: the buffer has the size given, and is read only after all of it was filled.
    unsafe {
        let filled = libc::proc_pidinfo(pid, flavor, argument, info.as_mut_ptr().cast(), size);
        (filled == size).then(|| info.assume_init())
    }
}

pub fn usage(pid: i32) -> Option<libc::rusage_info_v2> {
    let mut usage = MaybeUninit::<libc::rusage_info_v2>::zeroed();
    // SAFETY: the buffer has the layout that this version of the call writes.
    let status =
        unsafe { libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V2, usage.as_mut_ptr().cast()) };
    // SAFETY: it holds only numbers, and was zeroed.
    (status == 0).then(|| unsafe { usage.assume_init() })
}

/// Processor times come in the processor's own ticks, which are nanoseconds only on Intel.
#[expect(deprecated, reason = "libc points to another crate for this one call")]
pub fn duration_of(ticks: u64) -> Duration {
    static NANOS_PER_TICK: LazyLock<(u32, u32)> = LazyLock::new(|| {
        let mut base = libc::mach_timebase_info { numer: 1, denom: 1 };
        // SAFETY: it writes to a live local.
        unsafe { libc::mach_timebase_info(&raw mut base) };
        (base.numer, base.denom.max(1))
    });
    Duration::from_nanos(ticks) * NANOS_PER_TICK.0 / NANOS_PER_TICK.1
}

/// An array of the pids that a `PROC_*` filter selects.
pub fn list_pids(filter: u32, value: u32) -> Vec<u8> {
    // SAFETY: the buffer is null, or has the size given.
    read_list(|buffer, size| unsafe { libc::proc_listpids(filter, value, buffer, size) })
}

/// An array of `proc_fdinfo`.
pub fn list_descriptors(pid: i32) -> Vec<u8> {
    // SAFETY: the buffer is null, or has the size given.
    read_list(|buffer, size| unsafe {
        libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, buffer, size)
    })
}

/// Given no buffer, such a call tells how many bytes it needs, with room for the list to grow.
fn read_list(call: impl Fn(*mut c_void, i32) -> i32) -> Vec<u8> {
    let size = call(ptr::null_mut(), 0);
    let mut bytes = vec![0; size.try_into().unwrap_or(0)];
    if !bytes.is_empty() {
        let filled = call(bytes.as_mut_ptr().cast(), size);
        bytes.truncate(filled.try_into().unwrap_or(0));
    }
    bytes
}

/// The record of `SIZE` bytes that a `PROC_PIDFD*` flavor gives for an open file.
pub fn descriptor_info<const SIZE: usize>(
    pid: i32,
    descriptor: i32,
    flavor: i32,
) -> Option<[u8; SIZE]> {
    let (mut bytes, size) = ([0; SIZE], i32::try_from(SIZE).ok()?);
    // SAFETY: the buffer has the size given.
    let filled =
        unsafe { libc::proc_pidfdinfo(pid, descriptor, flavor, bytes.as_mut_ptr().cast(), size) };
    (filled == size).then_some(bytes)
}

/// The value of a kernel variable, or nothing if it is refused.
pub fn sysctl(name: &mut [i32]) -> Vec<u8> {
    let mut call = |buffer: *mut c_void, mut size: usize| {
        let length = name.len().try_into().ok()?;
        // SAFETY: `name` has the length given, and the buffer is null or has the size given.
        let status = unsafe {
            libc::sysctl(name.as_mut_ptr(), length, buffer, &raw mut size, ptr::null_mut(), 0)
        };
        (status == 0).then_some(size)
    };
    let mut bytes = vec![0; call(ptr::null_mut(), 0).unwrap_or(0)];
    if !bytes.is_empty() {
        let filled = call(bytes.as_mut_ptr().cast(), bytes.len());
        bytes.truncate(filled.unwrap_or(0));
    }
    bytes
}
