//! A capture into the store, which copies only what the last one did not have.

use super::{Held, Job};
use crate::base::Result;
use crate::fs::paths;
use crate::live::Live;
use crate::snapshot::Draft;
use crate::store::{Cache, NewSnapshot, PreviousSnapshot, Store};

impl Job<'_> {
    pub(super) fn store(&self, store: &Store, live: &mut Live, draft: Draft) -> Result<Held> {
        let cache = Cache::new(store, (live.baseline_key(), self.options.times));
        let previous = PreviousSnapshot::resume(&cache, live, self.control);
        let root = paths::resolve(&self.options.source.root)?;
        let (confirmed, manifest) = self.copy(live, &draft)?;
        let mode = confirmed.openness(draft.stat()?.group);
        let (manifest, signer, source) = (&manifest, self.signer(), Some(&*root));
        let (widest_mode, share) = (mode, self.options.share);
        let new = NewSnapshot { manifest, signer, mode, widest_mode, share, source, previous };
        let mut stored = store.insert(draft, new)?;
        stored.remember(&cache, manifest, &confirmed, self.control);
        Ok(self.result(stored.snapshot, &confirmed, manifest, stored.id, stored.reused))
    }
}
