//! What an undo or a checkpoint cannot bring back, since a snapshot has no place for it.

use std::path::PathBuf;

use serde::Serialize;

use super::RestoreContext;
use super::plan::{Found, Plan, Step};
use super::standard::SETGID;
use super::survey::MAX_PATH_BYTES;
use crate::base::{Code, Context, Error, RelPath, Result, json, text};
use crate::fs::{self, Cursor};
use crate::model::{Field, Limits, Placed};
use crate::sys::{self, Kind, process};

/// Something that an undo or a checkpoint cannot bring back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unsaved {
    /// The entry, relative to the workspace.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// What is lacking. An entry is listed once for each reason.
    pub reason: UnsavedReason,
}

/// Why an undo or a checkpoint lacks something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnsavedReason {
    /// It is a FIFO, socket or device, such as an overlay's whiteout.
    SpecialFile,
    /// It is a directory of an overlay's upper layer. Its files are saved, but not the
    /// attributes that made it a layer.
    UpperLayer,
    /// It cannot be read, and has another name outside the scope, which stays.
    UnreadableLink,
    /// It is saved, but without its owner or group, which is not the caller's.
    Owner,
    /// It is saved, but without its setuid, setgid or sticky bit.
    SpecialMode,
    /// It is saved, but without its extended attributes or its ACL.
    Attributes,
    /// It is saved in a checkpoint, but as a file of its own and not as a hard link.
    HardLink,
}

impl Unsaved {
    pub(super) fn new(path: &RelPath, reason: UnsavedReason) -> Self {
        Self { path: path.as_ref().to_owned(), reason }
    }

    pub(crate) fn warning(&self, saved_in: &str) -> String {
        let what = match self.reason {
            UnsavedReason::SpecialFile => "is a special file",
            UnsavedReason::UpperLayer => "is an overlay's upper layer",
            UnsavedReason::UnreadableLink => "is a hard link that cannot be read",
            UnsavedReason::Owner => "has another owner or group",
            UnsavedReason::SpecialMode => "has a setuid, setgid or sticky bit",
            UnsavedReason::Attributes => "has extended attributes",
            UnsavedReason::HardLink => "is a hard link",
        };
        format!("{} {what}, which {saved_in} cannot bring back", text::quote(&self.path))
    }
}

/// Lists what can be told without opening a file. Refuses a plan that is past an undo's limits.
pub(super) fn find(context: &RestoreContext, plan: &Plan) -> Result<Vec<Unsaved>> {
    let mut unsaved = Vec::new();
    let mut bytes = 0u64;
    let mut cursor = Cursor::new(&context.dir.dir);
    for step in &plan.steps {
        let Some(found) = &step.found else { continue };
        if found.stat.identity.kind() == Kind::File {
            bytes = bytes.saturating_add(found.stat.identity.size);
        }
        refuse_past_limits(context, plan, step, found, bytes)?;
        let reasons =
            reasons(&mut cursor, step, found).cannot("stat", context.shown(&step.path))?;
        unsaved.extend(reasons.into_iter().map(|reason| Unsaved::new(&step.path, reason)));
    }
    let is_layer = |path: &&RelPath| {
        context.goal.mount_points.iter().any(|root| path.is_within(&root.target))
            && !Step::span(&plan.steps, path).is_empty()
    };
    let layers = plan.with_attributes.iter().filter(is_layer);
    unsaved.extend(layers.map(|path| Unsaved::new(path, UnsavedReason::UpperLayer)));
    Ok(unsaved)
}

fn reasons(cursor: &mut Cursor, step: &Step, found: &Found) -> sys::Result<Vec<UnsavedReason>> {
    let stat = found.stat;
    if stat.identity.kind() == Kind::Special {
        return Ok(vec![UnsavedReason::SpecialFile]);
    }
    let mode = stat.identity.mode & 0o7777;
    let unlisted = if stat.identity.kind() == Kind::Directory { 0o6000 } else { 0o7000 };
    let special_bits = fs::unlifted(mode).unwrap_or(mode) & unlisted;
    let (parent, name) = cursor.parent_of(&step.path)?;
    let stays = step.is_in_place();
    // The system labels new files itself, and an overlay's marks have a reason of their own.
    let is_the_users = |attribute: &Vec<u8>| {
        let others: [&[u8]; 3] = [b"security.selinux", b"user.overlay.", b"trusted.overlay."];
        !others.iter().any(|prefix| attribute.starts_with(prefix))
    };
    let has_other_owner = (stat.owner, stat.group) != (process::user(), process::group());
    let loses_owner = !stays || step.differs_in(Field::Attributes);
    let lost_bits = if stays { special_bits & !SETGID } else { special_bits };
    let loses_attributes = !stays && parent.attribute_names_of(name).iter().any(is_the_users);
    let verdicts = [
        (UnsavedReason::Owner, has_other_owner && loses_owner),
        (UnsavedReason::SpecialMode, lost_bits != 0),
        (UnsavedReason::Attributes, loses_attributes),
    ];
    Ok(verdicts.into_iter().filter_map(|(reason, applies)| applies.then_some(reason)).collect())
}

/// `bytes` is what the undo holds up to this step.
fn refuse_past_limits(
    context: &RestoreContext,
    plan: &Plan,
    step: &Step,
    found: &Found,
    bytes: u64,
) -> Result<()> {
    let max_bytes = Limits::default().max_bytes;
    let (code, problem) = if found.is_unexplored {
        (Code::PathLimit, format!("holds a path of over {MAX_PATH_BYTES} bytes, too long to save"))
    } else if bytes > max_bytes {
        (Code::ByteLimit, format!("takes what must be saved past {max_bytes} bytes"))
    } else {
        return Ok(());
    };
    let top = plan.topmost().find(|top| step.path.is_within(&top.path)).unwrap_or(step);
    Err(Error::about(code, context.shown(&top.path), problem)
        .with_hint(context.way_out("move it away")))
}
