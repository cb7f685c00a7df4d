//! Refuses paths that a user wrote and that no snapshot may hold, before they cost anything.
//!
//! The parents of a path take memory in proportion to the square of its length.

use super::{Asset, Source};
use crate::base::{Code, Error, RelPath, Result, text};
use crate::model::{Limits, Role};

/// The longest name that Linux file systems can make.
const MAX_NAME_BYTES: usize = 255;
/// The most that the paths of the directories which targets and scratch paths invent may
/// take. A short task file could otherwise ask for gigabytes of them.
const MAX_INVENTED_BYTES: usize = 64 << 20;

/// Which of a root's paths is meant.
#[derive(Clone, Copy)]
enum Field {
    Source,
    Target,
    Scratch,
}

impl Source {
    /// A source or a glob may be longer than its targets, so a low limit does not apply.
    pub(super) fn refuse_long_sources(&self, assets: &[Asset]) -> Result<()> {
        let most = self.limits.max_path_bytes.max(Limits::default().max_path_bytes);
        assets.iter().try_for_each(|asset| self.admit(&asset.source, most, asset, Field::Source))
    }

    /// `assets` have their globs expanded, and know their scratch paths.
    pub(super) fn refuse_long_targets(&self, assets: &[Asset]) -> Result<()> {
        let most = self.limits.max_path_bytes;
        let mut invented = Invented::default();
        let mut invent = |path: &RelPath, asset: &Asset, field: Field| {
            if path.borrowed().names().any(|name| name.as_bytes().len() > MAX_NAME_BYTES) {
                let problem = format!("has a name of over {MAX_NAME_BYTES} bytes");
                Err(self.refusal(path, asset, field, problem).with_hint("shorten that name"))
            } else if invented.add(path) > MAX_INVENTED_BYTES {
                let problem = format!("takes the paths to be made past {MAX_INVENTED_BYTES} bytes");
                Err(self.refusal(path, asset, field, problem).with_hint("nest them less deeply"))
            } else {
                Ok(())
            }
        };
        for asset in assets {
            self.admit(&asset.target, most, asset, Field::Target)?;
            if asset.target != asset.source {
                invent(&asset.target, asset, Field::Target)?;
            }
            for path in asset.scratch.iter().filter(|_| asset.role == Role::Mount) {
                let path = asset.target.join(path.borrowed());
                self.admit(&path, most, asset, Field::Scratch)?;
                invent(&path, asset, Field::Scratch)?;
            }
        }
        Ok(())
    }

    fn admit(&self, path: &RelPath, most: usize, asset: &Asset, field: Field) -> Result<()> {
        if path.as_bytes().len() <= most {
            return Ok(());
        }
        let problem = format!("is longer than {}", text::bytes(most as u64));
        let error = self.refusal(path, asset, field, problem);
        Err(error.with_hint("shorten it, or raise --max-path-bytes"))
    }

    /// Names the task's key, or the flag, that gave the path.
    fn refusal(&self, path: &RelPath, asset: &Asset, field: Field, problem: String) -> Error {
        let (list, flag) = match asset.role {
            Role::Mount => ("sandbox_dependencies", "--mount"),
            Role::Merge => ("stillframe.hidden", "PATH"),
            _ => ("sandbox_copy", "PATH"),
        };
        let key = match (self.is_of_task, field) {
            (true, Field::Source) => format!("{list}.source"),
            (true, Field::Target) => format!("{list}.target"),
            (true, Field::Scratch) => format!("{list}.scratch"),
            (false, Field::Scratch) => "--scratch".to_owned(),
            (false, _) => flag.to_owned(),
        };
        Error::new(Code::PathLimit, format!("{key}: {path} {problem}")).with_paths([path])
    }
}

/// Adds up the lengths of paths and of their parents.
#[derive(Default)]
struct Invented {
    bytes: usize,
    last: RelPath,
}

impl Invented {
    /// Returns the sum so far. The parents that `path` shares with the last one count once.
    fn add(&mut self, path: &RelPath) -> usize {
        let bytes = path.as_bytes();
        let last = self.last.as_bytes();
        let shared = bytes.iter().zip(last).take_while(|(a, b)| a == b).count();
        let parents = (shared..bytes.len()).filter(|&end| bytes[end] == b'/');
        self.bytes += bytes.len() + parents.sum::<usize>();
        self.last = path.clone();
        self.bytes
    }
}
