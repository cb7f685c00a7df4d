//! One module for each thing that a user asks for.

pub(crate) mod bindings;
pub(crate) mod capture;
pub(crate) mod checkpoint;
pub(crate) mod contract;
pub(crate) mod diff;
pub(crate) mod exec;
pub(crate) mod export;
pub(crate) mod grade;
pub(crate) mod ls;
pub(crate) mod materialize;
mod only;
pub(crate) mod pack;
pub(crate) mod quiesce;
pub(crate) mod restore;
pub(crate) mod scan;
pub(crate) mod unpack;
pub(crate) mod verify;
