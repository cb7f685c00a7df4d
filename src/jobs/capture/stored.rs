//! A capture into the store, which copies only what the last one did not have.

use super::{CaptureContext, Earlier, Held};
use crate::base::Result;
use crate::live::{Confirmed, Trees};
use crate::snapshot::Draft;
use crate::store::{Cache, NewSnapshot, PreviousSnapshot, Store};

impl CaptureContext<'_> {
    pub(super) fn store(&self, store: &Store, trees: &mut Trees, draft: Draft) -> Result<Held> {
        let cache =
            Cache::new(store, &trees.own.path, (trees.own.baseline_key(), self.options.times));
        let (previous, made) =
            PreviousSnapshot::resume(&cache, &mut trees.own, self.control).unzip();
        let tree = previous.as_ref().map(PreviousSnapshot::tree).transpose()?;
        let earlier = Earlier { tree, made: made.unwrap_or_default() };
        let root = trees.own.path.clone();
        let copied = self.copy(trees, &draft, &earlier)?;
        let mode = copied.trees.openness(draft.stat()?.group);
        let new = NewSnapshot {
            manifest: &copied.manifest,
            signer: self.signer(),
            mode,
            widest_mode: mode,
            share: self.options.share,
            written: copied.trees.each().flat_map(Confirmed::written).collect(),
            source: Some(&root),
            previous,
        };
        let mut stored = store.insert(draft, new)?;
        stored.remember(&cache, &copied.manifest, &earlier.made, &copied.trees.own, self.control);
        Ok(self.result(stored.snapshot, &copied, stored.id, stored.reused))
    }
}
