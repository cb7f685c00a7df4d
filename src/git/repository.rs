//! The user's repository. Git is asked only about its names; its objects are
//! read through a repository of our own.

use std::path::{Path, PathBuf};

use super::objects::{ObjectId, object_id};
use super::{Git, path_of, split_at_byte};
use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::paths;
use crate::sys::program;

/// The limit for git's own lists, such as `shallow` and `alternates`.
const MAX_LIST_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(crate) struct Repository {
    /// The git directory of one worktree.
    git_dir: PathBuf,
    /// The directory that all worktrees share, with the objects and the config.
    pub(crate) common_dir: PathBuf,
    /// Where the top of the worktree is, or would be.
    top: PathBuf,
}

impl Repository {
    fn at(git_dir: PathBuf, top: PathBuf) -> Self {
        let common_dir = follow(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        Self { git_dir, common_dir, top }
    }

    /// The places where this repository's submodule at `path` may be, best first.
    /// Its `name` in `.gitmodules` finds it even if it is not checked out now.
    pub(crate) fn submodule(&self, path: &RelPath, name: Option<&RelPath>) -> Vec<Self> {
        let top = self.top.join(path);
        let dot_git = top.join(".git");
        let checked_out = follow(&dot_git, "gitdir: ").unwrap_or(dot_git);
        let stored = name.into_iter().flat_map(|name| {
            [&self.git_dir, &self.common_dir].map(|dir| dir.join("modules").join(name))
        });
        let places = stored.chain([checked_out]).map(|git_dir| Self::at(git_dir, top.clone()));
        places.filter(|place| place.objects().is_dir()).collect()
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// The commits whose parents a shallow clone lacks.
    pub(crate) fn shallow_commits(&self) -> Result<Vec<ObjectId>> {
        Ok(lines(&self.common_dir.join("shallow"))?.iter().filter_map(|id| object_id(id)).collect())
    }
}

/// The repository that holds a capture's root.
pub(crate) struct Origin {
    pub(crate) repository: Repository,
    /// The root's path from the top of the worktree.
    pub(crate) prefix: RelPath,
    root: PathBuf,
    git: Git,
    control: Control,
}

impl Origin {
    /// `root` is resolved. It may be in a worktree, or be a bare repository.
    pub(crate) fn find(root: &Path, control: &Control) -> Result<Self> {
        let git = Git::new(root, control);
        // Each path needs a call of its own, since it may hold line breaks.
        let path = |flag| match git.ask(&["rev-parse", flag]) {
            Ok(answer) => Ok(path_of(answer.strip_suffix(b"\n").unwrap_or(&answer)).to_owned()),
            Err(error) if error.to_string().contains("not a git repository") => {
                Err(Error::about(Code::Usage, root, "is not in a git repository")
                    .with_hint("name one, or drop --checkout, --ref and --git"))
            }
            Err(error) => Err(error),
        };
        let git_dir = path("--absolute-git-dir")?;
        let prefix = RelPath::parse(&path("--show-prefix")?).unwrap_or_default();
        let top = root.ancestors().nth(prefix.borrowed().names().count()).unwrap_or(root);
        let repository = Repository::at(git_dir, top.to_owned());
        Ok(Self { repository, prefix, root: root.to_owned(), git, control: control.clone() })
    }

    /// The paths that the worktree's sparse checkout leaves out.
    pub(crate) fn sparse_paths(&self) -> Result<Vec<RelPath>> {
        let listing = super::index::list(&self.git)?;
        let rows = super::index::rows(&listing);
        Ok(rows.filter(|row| row.skips_worktree()).map(|row| row.path).collect())
    }

    /// The commit that `revision` names.
    pub(crate) fn commit(&self, revision: &str) -> Result<ObjectId> {
        if let Some(commit) = self.find_commit(revision)? {
            return Ok(commit);
        }
        let is_shallow = !self.repository.shallow_commits()?.is_empty();
        let (kind, hint) = match is_shallow {
            true => {
                ("the shallow clone ", "fetch it first, as with `git fetch --unshallow --tags`")
            }
            false if revision == "HEAD" => ("", "make a first commit"),
            false => ("", "check the name, or fetch it first: a capture fetches nothing"),
        };
        let problem = format!("names no commit in {kind}{}", text::quote(&self.root));
        Err(Error::about(Code::NotFound, revision, problem).with_hint(hint))
    }

    pub(crate) fn find_commit(&self, revision: &str) -> Result<Option<ObjectId>> {
        // A suffix would become part of a search such as `:/fix`, so peel afterwards.
        match self.object(revision)? {
            Some(object) => self.object(&format!("{object}^{{commit}}")),
            None => Ok(None),
        }
    }

    fn object(&self, revision: &str) -> Result<Option<ObjectId>> {
        if revision.starts_with('-') || revision.contains('\0') {
            return Ok(None);
        }
        let mut command = self.git.command(&["rev-parse", "-q", "--verify", revision]);
        // Grafts and replace refs would change what `HEAD~1` means.
        command.envs([("GIT_GRAFT_FILE", "/dev/null"), ("GIT_NO_REPLACE_OBJECTS", "1")]);
        let output = program::run(&mut command, |_| Ok(()), &self.control);
        self.control.check()?;
        let output = output.cannot("start git for", &self.root)?;
        Ok(object_id(output.stdout.trim_ascii()).filter(|_| output.status.success()))
    }

    /// Every tag, in the order of their names.
    pub(crate) fn tags(&self) -> Result<Vec<Tag>> {
        let format = "--format=%(objectname) %(refname)";
        let listed = self.git.ask(&["for-each-ref", format, "refs/tags"])?;
        let tag = |line: &[u8]| {
            let (object, name) = split_at_byte(line, b' ')?;
            Some(Tag { object: object_id(object)?, name: name.to_owned() })
        };
        Ok(listed.split(|&byte| byte == b'\n').filter_map(tag).collect())
    }

    /// Git, as it runs in the root.
    pub(crate) fn git(&self) -> &Git {
        &self.git
    }
}

pub(crate) struct Tag {
    /// The whole name, from `refs/`.
    pub(crate) name: Vec<u8>,
    pub(crate) object: ObjectId,
}

/// The lines of one of git's lists, which need not exist.
pub(crate) fn lines(file: &Path) -> Result<Vec<Vec<u8>>> {
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let text = paths::read(file, MAX_LIST_BYTES).cannot("read", file)?;
    Ok(text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(Vec::from).collect())
}

/// The path that follows `label` in a file such as `.git` or `commondir`.
fn follow(file: &Path, label: &str) -> Option<PathBuf> {
    let text = file.is_file().then(|| paths::read(file, MAX_LIST_BYTES).ok())??;
    let path = text.strip_prefix(label.as_bytes())?.trim_ascii_end();
    file.parent()?.join(path_of(path)).canonicalize().ok()
}
