//! The command, tested as users run it: the real binary on real file systems.

mod archives;
mod capture;
mod checkout;
mod contracts;
mod crashes;
mod diff;
mod docs;
mod exports;
mod git;
mod keys;
mod layers;
mod live;
mod manifests;
mod materialize;
mod model;
mod oci;
mod outputs;
mod patch;
mod remove;
mod scan;
mod selection;
mod store;
mod support;
mod tasks;
mod terminal;
mod verify;
