//! The formats that are read and written beside the manifest: bytes in, values out.

pub(crate) mod contract;
pub(crate) mod delta;
pub(crate) mod export;
pub(crate) mod junit;
pub(crate) mod oci;
pub(crate) mod patch;
pub(crate) mod tar;
pub(crate) mod task;
