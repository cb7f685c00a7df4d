//! Opens the closed directories on the way to a delivery.
//!
//! A run may take away its own right to list or enter a directory. Root could still put
//! hidden tests there, but the test runner would not find them, and might report success.

use super::delivery::Delivery;
use super::workspace::Workspace;
use crate::base::{Context, RelPath, Result, text};
use crate::model::Node;

const LIST_AND_ENTER: u32 = 0o500;

/// The directories that were opened, outermost first, with the modes that they had.
#[derive(Default)]
pub(super) struct Opened(Vec<(RelPath, u32)>);

impl Opened {
    /// `directories` are in order. One that the snapshot itself has closed stays so.
    pub(super) fn open_all<'p>(
        &mut self,
        directories: impl IntoIterator<Item = &'p RelPath>,
        delivery: &Delivery,
        workspace: &mut Workspace,
    ) -> Result<()> {
        for path in directories {
            let needed = match delivery.manifest.entry(path).map(|entry| &entry.node) {
                Some(Node::Directory { mode }) => mode & LIST_AND_ENTER,
                _ => LIST_AND_ENTER,
            };
            let shown = workspace.shown(path);
            // Whatever is no directory is replaced or refused later.
            let Ok(dir) = workspace.handle(path) else { continue };
            let mode = dir.stat().cannot("stat", &shown)?.identity.mode & 0o7777;
            if mode & needed != needed {
                dir.set_mode(mode | needed).cannot("set the mode of", &shown)?;
                self.0.push((path.clone(), mode));
            }
        }
        Ok(())
    }

    pub(super) fn close_again(self, workspace: &mut Workspace) {
        for (path, mode) in self.0.iter().rev() {
            // The error that has led here is the one to report.
            let _ = workspace.handle(path).and_then(|dir| dir.set_mode(*mode));
        }
    }

    pub(super) fn warnings(&self, workspace: &Workspace) -> Vec<String> {
        let warning = |(path, mode): &(RelPath, u32)| {
            let path = text::quote(workspace.shown(path));
            format!("{path} had the mode {mode:03o}, and its owner may now list and enter it")
        };
        self.0.iter().map(warning).collect()
    }
}
