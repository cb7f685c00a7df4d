//! Code that only tests or fuzzes. It drives whole jobs through seams that the public API lacks.

pub mod fuzzing;
#[cfg(test)]
mod patch;
#[cfg(test)]
mod races;
#[cfg(test)]
mod restore;
