//! Tells in what a file or a link differs from its row.

use super::{Seen, Surveyor};
use crate::base::Result;
use crate::fs::Input;
use crate::model::{Field, FileNode, Hash, Node};
use crate::sys::{Kind, OsError, Stat, process};
use crate::workspace::engine::{Mtimes, access, index};

impl Surveyor<'_, '_> {
    /// The usual case, which must cost nothing but the stat that has been made.
    pub(super) fn is_known_to_be_right(&mut self, index: usize, seen: &Seen) -> bool {
        let goal = self.context.goal;
        let Some(wanted) = goal.rows[index].file() else { return false };
        let Some(known) = self.known.file(seen.path, &seen.stat.identity) else { return false };
        known.hash == wanted.hash
            && goal.standard.accepts_file(&seen.stat, known.is_pristine)
            && self.note_if_right(index, seen, &self.differing_metadata(wanted, &seen.stat))
    }

    /// Returns whether an entry that differs in `fields` needs no step.
    pub(super) fn note_if_right(&mut self, index: usize, seen: &Seen, fields: &[Field]) -> bool {
        let goal = self.context.goal;
        if fields.is_empty() {
            self.stats.note(index, &seen.stat);
            return true;
        }
        let wanted = goal.rows[index].file().and_then(|file| file.mtime);
        let only_lacks_new_time = fields == [Field::Mtime]
            && goal.new_time.is_unused
            && wanted == Some(goal.new_time.time)
            && seen.stat.identity.mode & 0o400 != 0
            && [0, seen.stat.owner].contains(&process::user());
        if only_lacks_new_time {
            self.plan.to_retime.push((index, seen.stat.identity));
        }
        only_lacks_new_time
    }

    pub(super) fn differing_fields(&mut self, wanted: &Node, seen: &Seen) -> Result<Vec<Field>> {
        let standard = self.context.goal.standard_at(seen.path);
        Ok(match (wanted, seen.kind()) {
            (Node::Symlink { link }, Kind::Symlink) if self.read_link(seen)? != *link => {
                vec![Field::Target]
            }
            (Node::Symlink { .. }, Kind::Symlink) if !standard.accepts_link(&seen.stat) => {
                vec![Field::Attributes]
            }
            (Node::Symlink { .. }, Kind::Symlink) => Vec::new(),
            (Node::File(file), Kind::File) => {
                let is_index = self.context.goal.git_index.as_ref() == Some(seen.path);
                let mut fields = self.differing_content(file, seen, is_index)?;
                // Other content nearly always has another time, which is not worth a mention.
                let ignores_time = !fields.is_empty() || is_index;
                let metadata = self.differing_metadata(file, &seen.stat).into_iter();
                fields.extend(metadata.filter(|field| *field != Field::Mtime || !ignores_time));
                fields
            }
            _ => vec![Field::Kind],
        })
    }

    fn differing_content(
        &mut self,
        wanted: &FileNode,
        seen: &Seen,
        is_index: bool,
    ) -> Result<Vec<Field>> {
        let standard = self.context.goal.standard;
        if seen.stat.identity.size != wanted.size {
            return Ok(vec![Field::Content, Field::Size]);
        }
        if is_index && standard.is_pristine() {
            // A reset replaces the index in any case, once the files are in place.
            return Ok(Vec::new());
        }
        let known = self.known.file(seen.path, &seen.stat.identity);
        if !standard.accepts_file(&seen.stat, known.is_some_and(|known| known.is_pristine)) {
            return Ok(vec![Field::Attributes]);
        }
        let hash = match known {
            Some(known) if !is_index => Some(known.hash),
            _ => self.hash(seen, is_index)?,
        };
        Ok(if hash == Some(wanted.hash) { Vec::new() } else { vec![Field::Content] })
    }

    fn differing_metadata(&self, wanted: &FileNode, found: &Stat) -> Vec<Field> {
        let goal = self.context.goal;
        let is_exact = goal.standard.mtimes() == Mtimes::Exact;
        let has_other_time =
            wanted.mtime.is_some_and(|mtime| !goal.new_time.accepts(mtime, found.identity.mtime));
        let verdicts = [
            (Field::Mode, found.identity.mode & 0o7777 != wanted.mode),
            (Field::Mtime, is_exact && has_other_time),
            // The next command's writes would reach the file's other names.
            (Field::Links, is_exact && found.links > 1),
        ];
        verdicts.into_iter().filter_map(|(field, differs)| differs.then_some(field)).collect()
    }

    /// Returns `None` if the file cannot be read, or changes meanwhile. It is then replaced.
    fn hash(&mut self, seen: &Seen, is_index: bool) -> Result<Option<Hash>> {
        let context = self.context;
        let path = seen.path;
        let file = match access::open_file(seen.parent, seen.name, &seen.stat, 1) {
            Err(OsError::Denied) => return Ok(None),
            opened => opened.map_err(context.failure("read", path))?,
        };
        let stat = file.stat().map_err(context.failure("stat", path))?;
        if !stat.identity.is_same_but_for_ctime(&seen.stat.identity) {
            Ok(None)
        } else if is_index {
            Ok(index::hash_without_stat_data(&file, stat.identity.size, context.template.manifest))
        } else {
            self.learner.hash(Input { file: &file, stat: &stat, path }, &mut self.reader)
        }
    }

    pub(super) fn read_link(&self, seen: &Seen) -> Result<Box<[u8]>> {
        seen.parent.read_link(seen.name).map_err(self.context.failure("read", seen.path))
    }
}
