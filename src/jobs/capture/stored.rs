//! A capture into the store, which copies only what the last one did not have.

use super::{Captured, Job};
use crate::base::{Context, Result};
use crate::live::{Confirmed, Live};
use crate::model::{Entry, Id, Manifest};
use crate::snapshot::{Draft, Snapshot};
use crate::store::{self, Cache, Lender, Note, Store};

impl Job<'_> {
    pub(super) fn store(&self, store: &Store, live: &mut Live, draft: Draft) -> Result<Captured> {
        let control = self.control;
        let cache = Cache::new(store, (live.baseline_key(), self.options.times));
        let lender = live.can_resume().then(|| Lender::open(store, &cache, live, control));
        let lender = lender.flatten().map(|(lender, baseline)| {
            live.resume(baseline);
            lender
        });

        let (confirmed, manifest) = self.copy(live, &draft)?;
        let id = manifest.id();
        let is_lender = lender.as_ref().is_some_and(|lender| lender.is(id, control));
        // Whoever made a stored snapshot may not have waited for the disk.
        let is_durable = is_lender && lender.as_ref().is_some_and(|lender| lender.note.is_durable);
        let (snapshot, is_new, is_remembered) = match lender {
            Some(lender) if is_lender => (lender.snapshot, false, confirmed.is_as_before),
            lender => {
                let (snapshot, is_new) = match store.open_id(id) {
                    Ok(stored) if store::is_intact(&stored, &manifest, id, control)? => {
                        (stored, false)
                    }
                    stored => {
                        drop(stored);
                        self.build(store, lender, draft, &confirmed, &manifest)?
                    }
                };
                (snapshot, is_new, false)
            }
        };
        if !is_new {
            self.adopt(store, &snapshot, &confirmed, &manifest, id)?;
        }
        if !is_new && self.options.sync && !is_durable {
            snapshot.dir.sync_volume().cannot("sync", snapshot.path())?;
        }
        if !is_remembered || (self.options.sync && !is_durable) {
            let note = Note { id, is_durable: is_durable || self.options.sync };
            Lender::remember(&cache, &snapshot, note, &confirmed, control);
        }
        Ok(self.result(&snapshot, &confirmed, &manifest, id, !is_new))
    }

    fn build(
        &self,
        store: &Store,
        lender: Option<Lender>,
        draft: Draft,
        confirmed: &Confirmed,
        manifest: &Manifest,
    ) -> Result<(Snapshot, bool)> {
        let tree = draft.tree();
        let fresh: Vec<&Entry> = match lender {
            Some(lender) => lender.lend(manifest, &tree)?,
            None => manifest.entries.iter().collect(),
        };
        store::share(store, &fresh, manifest.algorithm(), &tree)?;
        let sealed = self.seal(draft, confirmed, manifest)?;
        self.destination.publish(&sealed, manifest, self.control)
    }

    /// Makes a snapshot that was there already as this capture would have left it.
    fn adopt(
        &self,
        store: &Store,
        snapshot: &Snapshot,
        confirmed: &Confirmed,
        manifest: &Manifest,
        id: Id,
    ) -> Result<()> {
        let is_signed_as_asked = match (&self.key, snapshot.signature()) {
            (Some(key), Ok(Some(signature))) => key.has_signed(&signature, manifest, id),
            (key, signature) => key.is_none() && matches!(signature, Ok(None)),
        };
        if !is_signed_as_asked {
            store.set_signature(snapshot, self.sign(manifest, id)?.as_deref(), self.control)?;
        }
        let (folder, path) = (&snapshot.dir, snapshot.path());
        let stat = folder.stat().cannot("stat", path)?;
        let allowed = confirmed.openness(stat.group) | 0o700;
        if stat.identity.permissions() & !allowed != 0 {
            folder
                .set_mode(stat.identity.permissions() & allowed)
                .cannot("set the mode of", path)?;
        }
        // Another user's snapshot keeps its age.
        let _ = folder.touch();
        Ok(())
    }
}
