//! Picks our keys out of a harness's file, and checks their values.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::{Shape, Value};
use super::slips::{self, is_near_miss};
use super::{Task, TaskRoot};
use crate::base::{Code, Error, MAX_KERNEL_PATH, RelPath, Result, text};
use crate::fs::paths;
use crate::live::{Asset, Revision};
use crate::model::{Overlap, Role, Workdir};
use crate::select::Patterns;

const COPIES: &str = "sandbox_copy";
const MOUNTS: &str = "sandbox_dependencies";
pub(super) const OWN: &str = "stillframe";
const TASK_KEYS: [&str; 6] = ["id", "repo", "ref", COPIES, MOUNTS, OWN];
pub(super) const OWN_KEYS: [&str; 10] = [
    "checkout", "workdir", "hidden", "git", "exclude", "setup", "system", "env", "solution", "test",
];
const HIDDEN: &str = "stillframe.hidden";
const HIDDEN_KEYS: [&str; 6] = ["from", "source", "target", "exclude", "symlinks", "digest"];
const ROOT_KEYS: [&str; 7] =
    ["from", "source", "target", "scratch", "exclude", "symlinks", "digest"];

pub(super) struct Interpreter<'a> {
    pub(super) file: &'a Path,
    pub(super) warnings: Vec<String>,
}

/// An asset, and where the file names it.
struct Named<'v> {
    asset: Asset,
    from: Option<PathBuf>,
    item: &'v Value,
    key: &'static str,
}

pub(super) fn invalid(file: &Path, line: Option<u64>, problem: impl Display) -> Error {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    Error::new(Code::InvalidTask, format!("{}{line}: {problem}", text::brief(file)))
        .with_paths([file])
}

impl Interpreter<'_> {
    pub(super) fn tasks(&mut self, top: &Value) -> Result<Vec<Task>> {
        let list = match &top.shape {
            Shape::List(_) => top,
            Shape::Map(_) => match self.fields(top, ["tasks", OWN]) {
                [Some(list), _] => {
                    self.refuse_slips(top, false)?;
                    list
                }
                [None, _] => return Ok(vec![self.task(top, true)?]),
            },
            _ => {
                return Err(self.wrong(
                    top,
                    "tasks",
                    "expected one task, a list, or a list under \"tasks\"",
                ));
            }
        };
        let mut tasks = Vec::new();
        let mut ids = HashSet::new();
        let values = each(Some(list));
        for value in values {
            let task = self.task(value, values.len() == 1)?;
            if !ids.insert(task.id.clone()) {
                return Err(self.wrong(
                    value,
                    "id",
                    format!("{} is used twice", text::quote(&task.id)),
                ));
            }
            tasks.push(task);
        }
        Ok(tasks)
    }

    fn task(&mut self, value: &Value, is_alone: bool) -> Result<Task> {
        let [id, repo, revision, copies, mounts, own] = self.fields(value, TASK_KEYS);
        self.refuse_slips(value, true)?;
        let id = match given(id) {
            Some(id) => self.word(id, "id")?.to_owned(),
            None if is_alone && copies.or(mounts).or(own).is_some() => String::new(),
            None => return Err(self.wrong(value, "id", "expected a task: a mapping with an id")),
        };
        let repo = given(repo).map(|repo| self.directory(repo, "repo")).transpose()?;
        let revision =
            given(revision).map_or(Revision::Unset, |value| match self.word(value, "ref") {
                Ok(name) => Revision::Named(name.to_owned()),
                Err(error) => Revision::Invalid(error.to_string()),
            });
        let [checkout, workdir, hidden, git, exclude, for_build @ ..] =
            self.own_fields(own, OWN, OWN_KEYS)?;
        let (changes, hidden): (Vec<_>, Vec<_>) = each(hidden).iter().partition(|item| {
            ["ref", "patch"].iter().any(|key| slips::value_of(item, key).is_some())
        });
        let recipe = self.recipe(for_build, &changes)?;
        let git_dir = self.parsed(git, "stillframe.git")?;
        let exclude = self.patterns(exclude, "stillframe.exclude")?;
        let checkout = self.boolean(checkout, "stillframe.checkout")?.unwrap_or(false);
        let workdir = given(workdir).map(|value| self.workdir(value)).transpose()?;
        let mut assets = Vec::new();
        for (list, key, role) in [(copies, COPIES, Role::Copy), (mounts, MOUNTS, Role::Mount)] {
            for item in each(list) {
                assets.push(self.root(item, key, role)?);
            }
        }
        self.sort_by_target(&mut assets)?;
        let hidden = self.hidden(&hidden, &assets)?;
        let roots =
            assets.into_iter().map(|Named { from, asset, .. }| TaskRoot { from, asset }).collect();
        Ok(Task {
            id,
            repo,
            revision,
            checkout,
            workdir,
            git_dir,
            exclude,
            roots,
            hidden,
            recipe,
            shared: Arc::default(),
        })
    }

    /// To ignore one of our keys in the wrong place could put hidden files into a workspace.
    fn refuse_slips(&self, map: &Value, is_task: bool) -> Result<()> {
        slips::find(map, is_task).map_or(Ok(()), |slip| {
            Err(self.wrong(slip.key, &text::escape(slip.name), slip.problem).with_hint(slip.hint))
        })
    }

    /// Refuses targets that overlap.
    fn sort_by_target(&self, all: &mut [Named]) -> Result<()> {
        all.sort_by(|a, b| a.asset.target.cmp(&b.asset.target));
        let roots = all.iter().map(|named| (&named.asset.target, named.asset.role));
        let Some(overlap) = Overlap::find(roots) else { return Ok(()) };
        let Named { item, key, .. } = all[overlap.index];
        let problem = format!("the target {} {overlap}", overlap.inner);
        Err(self.wrong(item, key, problem).with_hint(overlap.hint()))
    }

    /// `visible` holds the task's other roots, in order.
    fn hidden(&mut self, items: &[&Value], visible: &[Named]) -> Result<Vec<TaskRoot>> {
        let mut hidden = Vec::new();
        let mut named = Vec::new();
        for &item in items {
            let is_mapping = matches!(item.shape, Shape::Map(_));
            self.own_fields(is_mapping.then_some(item), HIDDEN, HIDDEN_KEYS)?;
            let root = self.root(item, HIDDEN, Role::Merge)?;
            let asset = &root.asset;
            // Every capture of this file looks the source up by its whole path.
            self.refuse_long(asset.source.as_ref(), item, "stillframe.hidden.source")?;
            // No root lies inside a mount, so only the last one before the target can hold it.
            let before =
                &visible[..visible.partition_point(|root| root.asset.target <= asset.target)];
            if let Some(Named { asset: mount, .. }) = before.last()
                && mount.role == Role::Mount
                && asset.target.is_within(&mount.target)
            {
                let problem =
                    format!("the target {} is inside the mount {}", asset.target, mount.target);
                return Err(self
                    .wrong(item, HIDDEN, problem)
                    .with_hint("choose a target outside the mounts"));
            }
            hidden.push(TaskRoot { from: root.from.clone(), asset: asset.clone() });
            named.push(root);
        }
        self.sort_by_target(&mut named).map(|()| hidden)
    }

    fn workdir(&self, value: &Value) -> Result<Workdir> {
        const KEY: &str = "stillframe.workdir";
        let path = Path::new(self.text(value, KEY)?);
        self.refuse_long(path, value, KEY)?;
        Workdir::parse(path).map_err(|error| self.restate(error, value, KEY))
    }

    /// A path that is relative to the task file, or to the home after `~/`.
    pub(super) fn directory(&self, value: &Value, key: &str) -> Result<PathBuf> {
        let path = Path::new(self.text(value, key)?);
        self.refuse_long(path, value, key)?;
        match path.strip_prefix("~") {
            Ok(rest) => Ok(paths::from_env("HOME")
                .ok_or_else(|| self.wrong(value, key, "HOME is unset"))?
                .join(rest)),
            Err(_) => Ok(self.file.parent().unwrap_or(Path::new("")).join(".").join(path)),
        }
    }

    fn root<'v>(&mut self, item: &'v Value, list: &'static str, role: Role) -> Result<Named<'v>> {
        if !matches!(item.shape, Shape::Map(_)) {
            let path = self.path(item, list)?;
            return Ok(Named {
                asset: Asset::new(path.clone(), path, role),
                from: None,
                item,
                key: list,
            });
        }
        self.refuse_slips(item, false)?;
        let [from, source, target, scratch, exclude, symlinks, digest] =
            self.fields(item, ROOT_KEYS);
        let key = |inner: &str| format!("{list}.{inner}");
        let from = given(from).map(|from| self.directory(from, &key("from"))).transpose()?;
        let source = given(source).ok_or_else(|| self.wrong(item, &key("source"), "is missing"))?;
        let source = self.path(source, &key("source"))?;
        let target =
            given(target).map_or(Ok(source.clone()), |target| self.path(target, &key("target")))?;
        let mut asset = Asset::new(source, target, role);
        for value in each(scratch) {
            let path = self.path(value, &key("scratch"))?;
            if role != Role::Mount || path.is_root() {
                return Err(self.wrong(
                    value,
                    &key("scratch"),
                    "expected a directory inside a mount",
                ));
            }
            asset.scratch.push(path);
        }
        let globs = each(exclude)
            .iter()
            .map(|glob| self.text(glob, &key("exclude")))
            .collect::<Result<Vec<_>>>()?;
        asset.excludes = Patterns::from_globs(&globs)
            .map_err(|e| self.restate(e, exclude.unwrap_or(item), &key("exclude")))?;
        asset.symlinks = self.parsed(symlinks, &key("symlinks"))?;
        asset.digest = self.parsed(digest, &key("digest"))?;
        Ok(Named { asset, from, item, key: list })
    }

    /// The values of `keys`. Other keys are the harness's, unless they look like slips.
    fn fields<'v, const N: usize>(
        &mut self,
        map: &'v Value,
        keys: [&str; N],
    ) -> [Option<&'v Value>; N] {
        let mut found = [None; N];
        let Shape::Map(pairs) = &map.shape else { return found };
        for (key, value) in pairs {
            let Shape::Text(name) = &key.shape else { continue };
            if let Some(index) = keys.iter().position(|known| known == name) {
                found[index] = Some(value);
            } else if let Some(meant) = keys.iter().find(|known| is_near_miss(name, known)) {
                let file = text::brief(self.file);
                let line = key.line;
                let name = text::quote(name);
                let warning =
                    format!("{file}:{line}: the key {name} is ignored; did you mean \"{meant}\"?");
                if self.warnings.len() < text::SCREENFUL && !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
        }
        found
    }

    /// As [`Self::fields`] for a mapping that is ours alone, where a key that we
    /// do not know is a mistake.
    pub(super) fn own_fields<'v, const N: usize>(
        &mut self,
        map: Option<&'v Value>,
        key: &str,
        keys: [&str; N],
    ) -> Result<[Option<&'v Value>; N]> {
        let Some(map) = given(map) else { return Ok([None; N]) };
        let Shape::Map(pairs) = &map.shape else {
            return Err(self.wrong(map, key, "expected a mapping"));
        };
        for (name, _) in pairs {
            let spelled = self.text(name, key)?;
            if !keys.contains(&spelled) {
                let problem = format!("{} is not a known key", text::quote(spelled));
                let hint = format!("use one of {}", keys.join(", "));
                return Err(self.wrong(name, key, problem).with_hint(hint));
            }
        }
        Ok(self.fields(map, keys))
    }

    pub(super) fn boolean(&self, value: Option<&Value>, key: &str) -> Result<Option<bool>> {
        let parse = |value: &Value| match &value.shape {
            Shape::Text(word) if word.eq_ignore_ascii_case("true") => Ok(true),
            Shape::Text(word) if word.eq_ignore_ascii_case("false") => Ok(false),
            _ => Err(self.wrong(value, key, "expected true or false")),
        };
        given(value).map(parse).transpose()
    }

    pub(super) fn text<'v>(&self, value: &'v Value, key: &str) -> Result<&'v str> {
        match &value.shape {
            Shape::Text(text) => Ok(text),
            _ => Err(self.wrong(value, key, "expected a string")),
        }
    }

    /// A text that goes into results and commands.
    pub(super) fn word<'v>(&self, value: &'v Value, key: &str) -> Result<&'v str> {
        let word = Some(self.text(value, key)?).filter(|word| word.len() <= MAX_KERNEL_PATH);
        word.ok_or_else(|| {
            self.wrong(value, key, format!("is longer than {MAX_KERNEL_PATH} bytes"))
        })
    }

    fn refuse_long(&self, path: &Path, value: &Value, key: &str) -> Result<()> {
        if path.as_os_str().len() <= MAX_KERNEL_PATH {
            return Ok(());
        }
        let problem = format!("{} is longer than {MAX_KERNEL_PATH} bytes", text::quote(path));
        Err(self.wrong(value, key, problem).with_code(Code::PathLimit).with_hint("shorten it"))
    }

    pub(super) fn path(&self, value: &Value, key: &str) -> Result<RelPath> {
        let text = self.text(value, key)?;
        RelPath::parse(Path::new(text)).map_err(|problem| {
            self.wrong(
                value,
                key,
                format!("{} {problem}; expected a relative path below the root", text::quote(text)),
            )
        })
    }

    fn parsed<T: std::str::FromStr<Err = Error>>(
        &self,
        value: Option<&Value>,
        key: &str,
    ) -> Result<Option<T>> {
        given(value)
            .map(|value| self.text(value, key)?.parse().map_err(|e| self.wrong(value, key, e)))
            .transpose()
    }

    /// `error` as a mistake in `value`, with its own hint.
    pub(super) fn restate(&self, error: Error, value: &Value, key: &str) -> Error {
        error.hint().into_iter().fold(self.wrong(value, key, &error), Error::with_hint)
    }

    pub(super) fn wrong(&self, value: &Value, key: &str, problem: impl Display) -> Error {
        invalid(self.file, Some(value.line), format!("{key}: {problem}"))
    }
}

pub(super) fn given(value: Option<&Value>) -> Option<&Value> {
    value.filter(|value| !matches!(value.shape, Shape::Null))
}

/// A list's items; one value stands for a list of it, and null for an empty one.
pub(super) fn each(value: Option<&Value>) -> &[Value] {
    match given(value) {
        Some(Value { shape: Shape::List(items), .. }) => items,
        other => other.map_or(&[], std::slice::from_ref),
    }
}
