//! A seccomp filter, as the classic BPF program that bubblewrap installs.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

/// The kernel's number for this architecture, and its calls that change an owner.
#[cfg(target_arch = "x86_64")]
const CHOWN_CALLS: Option<(u32, &[libc::c_long])> =
    Some((0xc000_003e, &[libc::SYS_chown, libc::SYS_lchown, libc::SYS_fchown, libc::SYS_fchownat]));
#[cfg(target_arch = "aarch64")]
const CHOWN_CALLS: Option<(u32, &[libc::c_long])> =
    Some((0xc000_00b7, &[libc::SYS_fchown, libc::SYS_fchownat]));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const CHOWN_CALLS: Option<(u32, &[libc::c_long])> = None;

/// A filter under which `chown` does nothing and succeeds. It forbids nothing.
pub(crate) fn ignoring_chown() -> Option<Vec<u8>> {
    // The offsets of two fields of `struct seccomp_data`.
    const CALL: u32 = 0;
    const ARCHITECTURE: u32 = 4;
    let (architecture, calls) = CHOWN_CALLS?;
    let count = calls.len() as u8;
    let mut program = Vec::new();
    // The two jumps count the instructions to skip if a test is true, and if it is false.
    let mut add = |code: u32, jumps: [u8; 2], value: u32| {
        program.extend([&(code as u16).to_ne_bytes()[..], &jumps, &value.to_ne_bytes()].concat());
    };
    add(BPF_LD | BPF_W | BPF_ABS, [0, 0], ARCHITECTURE);
    add(BPF_JMP | BPF_JEQ | BPF_K, [0, count + 1], architecture);
    add(BPF_LD | BPF_W | BPF_ABS, [0, 0], CALL);
    for (done, call) in (0..).zip(calls) {
        add(BPF_JMP | BPF_JEQ | BPF_K, [count - done, 0], *call as u32);
    }
    add(BPF_RET | BPF_K, [0, 0], libc::SECCOMP_RET_ALLOW);
    // This is the error number 0, which is success.
    add(BPF_RET | BPF_K, [0, 0], libc::SECCOMP_RET_ERRNO);
    Some(program)
}

/// Installs a filter as bubblewrap does. The process must have given up new privileges.
pub(super) fn install(filter: &[u8]) -> io::Result<()> {
    let len = (filter.len() / size_of::<libc::sock_filter>()) as u16;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel only copies the program, which outlives the call.
    Ok(super::checked(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) })?)
}
