//! Reads what comes before the tree, and judges it.
//!
//! The signature follows the manifest, so a stranger's manifest must be read to its
//! end. It is checked on the way, but its entries are not kept, and most of its text
//! waits on disk. Only a manifest that is small or trusted is then parsed into memory.

use std::io::{BufReader, Read};
use std::path::Path;

use tar::EntryType;

use super::spool::{Room, Spool};
use crate::base::{Code, Control, Error, Name, Result, text};
use crate::formats::delta::{self, HEADER, MANIFEST_DELTA, MAX_HEADER_BYTES, Rebuilt};
use crate::formats::tar::{Member, Members, invalid};
use crate::model::{Limits, MAX_MANIFEST_BYTES, Manifest};
use crate::snapshot::{
    MANIFEST, MAX_SIGNATURE_BYTES, SIGNATURE, Snapshot, Trust, Trusted, refuse_unsound,
};
use crate::store::{Base, Store};

/// A manifest that is trusted, and its signature.
pub(super) struct Head {
    pub(super) trusted: Trusted,
    pub(super) signature: Option<Vec<u8>>,
}

/// If the stream is a delta, reads its header and opens its base, in `store` or the user's own.
pub(super) fn open_base(members: &mut Members, store: Option<&Store>) -> Result<Option<Snapshot>> {
    let origin = members.origin;
    let Some(size) = next_if_file(members, HEADER, MAX_HEADER_BYTES)? else { return Ok(None) };
    let id = delta::parse_header(&members.content(size)?, origin)?;
    let store = store.cloned().map_or_else(Store::from_env, Ok)?;
    store.open_base(id)?.map(Some).ok_or_else(|| {
        let shown = text::quote(store.path());
        let problem = format!("is a delta, and needs {id}, which is not in the store {shown}");
        Error::about(Code::NotFound, origin, problem)
            .with_hint("unpack that snapshot into the store first, or pack this one without --base")
    })
}

impl Head {
    /// With no `trust`, anyone's manifest is accepted.
    pub(super) fn read(
        members: &mut Members,
        base: Option<&Base>,
        trust: Option<&Trust>,
        limits: Limits,
        room: Room,
        control: &Control,
    ) -> Result<Self> {
        let origin = members.origin;
        let name = if base.is_some() { MANIFEST_DELTA } else { MANIFEST };
        let Some(size) = next_if_file(members, name, MAX_MANIFEST_BYTES)? else {
            let name = text::escape(name);
            return Err(invalid(
                origin,
                format!("holds no snapshot: it does not start with {name}"),
            ));
        };
        let content = members.reader(size);
        let input: Box<dyn Read> = match base {
            Some(base) => Box::new(Rebuilt::new(&base.text, BufReader::new(content), origin)),
            None => Box::new(content),
        };
        let shown = origin.join(MANIFEST);
        let text = Spool::screen(input, &shown, limits, room)?;
        let any = Trust::default().id(text.id);
        let trust = trust.unwrap_or(&any);
        members.end_content(size)?;
        let signature = next_if_file(members, SIGNATURE, MAX_SIGNATURE_BYTES)?;
        let signature = signature.map(|size| members.content(size)).transpose()?;

        if text.is_large() {
            trust.check(&text, text.id, signature.as_deref(), &origin.join(SIGNATURE))?;
        }
        let manifest = Manifest::read_claims(text.reader(), &shown, limits)?;
        let trusted = Trusted::new(manifest, signature.as_deref(), origin, trust, control)?;
        refuse_unsound(signature.as_deref(), &trusted)?;
        if text.id != trusted.summary.id {
            return Err(invalid(origin, "holds a manifest that is not in its canonical form"));
        }
        Ok(Self { trusted, signature })
    }
}

/// Takes the next member if it is the file `name`, and gives its size.
fn next_if_file(members: &mut Members, name: Name, limit: u64) -> Result<Option<u64>> {
    let origin: &Path = members.origin;
    let is_it = |found: &Member| found.name == name.as_bytes() && found.kind == EntryType::Regular;
    match members.next_if(is_it)? {
        Some(member) if member.size > limit => {
            Err(invalid(origin, format!("holds {member} with over {limit} bytes")))
        }
        member => Ok(member.map(|member| member.size)),
    }
}
