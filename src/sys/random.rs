//! The kernel's randomness, by the system call itself. The getrandom crate, in a
//! static binary, reads `/dev/urandom` instead, which a bare container may lack.

use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};

use rustix::io::Errno;

use super::Result;

pub(crate) fn random_seed() -> Result<[u8; 32]> {
    let mut seed = [0; 32];
    let filled = retry_on_intr(|| getrandom(&mut seed[..], GetRandomFlags::empty()))?;
    if filled == seed.len() { Ok(seed) } else { Err(Errno::IO.into()) }
}
