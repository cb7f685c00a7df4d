//! Picks our keys out of a harness's file, and checks their values.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::Task;
use super::document::{Shape, Value};
use crate::base::{Code, Error, RelPath, Result, text};
use crate::fs::paths;
use crate::live::Asset;
use crate::model::{Overlap, Role, Workdir};
use crate::select::Patterns;

const COPIES: &str = "sandbox_copy";
const MOUNTS: &str = "sandbox_dependencies";
const TASK_KEYS: [&str; 6] = ["id", "repo", "ref", COPIES, MOUNTS, "stillframe"];
const OWN_KEYS: [&str; 2] = ["checkout", "workdir"];
const ROOT_KEYS: [&str; 6] = ["source", "target", "scratch", "exclude", "symlinks", "digest"];

pub(super) struct Interpreter<'a> {
    pub(super) file: &'a Path,
    pub(super) warnings: Vec<String>,
}

pub(super) fn invalid(file: &Path, line: Option<u64>, problem: impl Display) -> Error {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    Error::new(Code::InvalidTask, format!("{}{line}: {problem}", text::escape(file)))
        .with_paths([file])
        .with_hint("mend the task file")
}

impl Interpreter<'_> {
    pub(super) fn tasks(&mut self, top: &Value) -> Result<Vec<Task>> {
        let list = match &top.shape {
            Shape::List(_) => top,
            Shape::Map(_) => match self.fields(top, ["tasks"]) {
                [Some(list)] => list,
                [None] => return Ok(vec![self.task(top, true)?]),
            },
            _ => {
                return Err(self.wrong(
                    top,
                    "tasks",
                    "expected one task, a list, or a list under \"tasks\"",
                ));
            }
        };
        let (mut tasks, mut ids) = (Vec::new(), HashSet::new());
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
        let id = match given(id) {
            Some(id) => self.text(id, "id")?.to_owned(),
            None if is_alone && copies.or(mounts).or(own).is_some() => String::new(),
            None => return Err(self.wrong(value, "id", "expected a task: a mapping with an id")),
        };
        let repo = given(repo).map(|repo| self.repo(repo)).transpose()?;
        // A harness may keep any value under `ref`, so only a checkout finds fault with it.
        let revision = given(revision).map(|value| self.text(value, "ref").map(str::to_owned));
        let [checkout, workdir] = self.own_fields(own, "stillframe", OWN_KEYS)?;
        let checkout = self.boolean(checkout, "stillframe.checkout")?;
        let workdir = given(workdir).map(|value| self.workdir(value)).transpose()?;
        let mut assets = Vec::new();
        for (list, key, role) in [(copies, COPIES, Role::Copy), (mounts, MOUNTS, Role::Mount)] {
            for item in each(list) {
                assets.push((self.asset(item, key, role)?, item, key));
            }
        }
        assets.sort_by(|a, b| a.0.target.cmp(&b.0.target));
        if let Some(overlap) = Overlap::find(assets.iter().map(|(a, ..)| (&a.target, a.role))) {
            let (_, item, key) = assets[overlap.index];
            let problem = format!("the target {} {overlap}", overlap.inner);
            return Err(self.wrong(item, key, problem).with_hint(overlap.hint()));
        }
        let assets = assets.into_iter().map(|(asset, ..)| asset).collect();
        Ok(Task { id, repo, revision, checkout, workdir, assets })
    }

    fn workdir(&self, value: &Value) -> Result<Workdir> {
        const KEY: &str = "stillframe.workdir";
        Workdir::parse(Path::new(self.text(value, KEY)?)).map_err(|error| {
            self.wrong(value, KEY, &error).with_hint(error.hint().unwrap_or_default())
        })
    }

    fn repo(&self, value: &Value) -> Result<PathBuf> {
        let path = Path::new(self.text(value, "repo")?);
        match path.strip_prefix("~") {
            Ok(rest) => Ok(paths::from_env("HOME")
                .ok_or_else(|| self.wrong(value, "repo", "HOME is unset"))?
                .join(rest)),
            Err(_) => Ok(self.file.parent().unwrap_or(Path::new("")).join(".").join(path)),
        }
    }

    fn asset(&mut self, item: &Value, key: &str, role: Role) -> Result<Asset> {
        if !matches!(item.shape, Shape::Map(_)) {
            let path = self.path(item, key)?;
            return Ok(Asset::new(path.clone(), path, role));
        }
        let [source, target, scratch, exclude, symlinks, digest] = self.fields(item, ROOT_KEYS);
        let key = |inner: &str| format!("{key}.{inner}");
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
            .map_err(|e| self.wrong(exclude.unwrap_or(item), &key("exclude"), e))?;
        asset.symlinks = self.parsed(symlinks, &key("symlinks"))?;
        asset.digest = self.parsed(digest, &key("digest"))?;
        Ok(asset)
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
                let (file, line, name) = (text::escape(self.file), key.line, text::quote(name));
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
    fn own_fields<'v, const N: usize>(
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
                let hint = format!("the keys are {}", keys.join(", "));
                return Err(self.wrong(name, key, problem).with_hint(hint));
            }
        }
        Ok(self.fields(map, keys))
    }

    fn boolean(&self, value: Option<&Value>, key: &str) -> Result<Option<bool>> {
        let parse = |value: &Value| match &value.shape {
            Shape::Text(word) if word.eq_ignore_ascii_case("true") => Ok(true),
            Shape::Text(word) if word.eq_ignore_ascii_case("false") => Ok(false),
            _ => Err(self.wrong(value, key, "expected true or false")),
        };
        given(value).map(parse).transpose()
    }

    fn text<'v>(&self, value: &'v Value, key: &str) -> Result<&'v str> {
        match &value.shape {
            Shape::Text(text) => Ok(text),
            _ => Err(self.wrong(value, key, "expected a string")),
        }
    }

    fn path(&self, value: &Value, key: &str) -> Result<RelPath> {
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

    fn wrong(&self, value: &Value, key: &str, problem: impl Display) -> Error {
        invalid(self.file, Some(value.line), format!("{key}: {problem}"))
    }
}

fn given(value: Option<&Value>) -> Option<&Value> {
    value.filter(|value| !matches!(value.shape, Shape::Null))
}

/// A list's items; one value stands for a list of it, and null for an empty one.
fn each(value: Option<&Value>) -> &[Value] {
    match given(value) {
        Some(Value { shape: Shape::List(items), .. }) => items,
        other => other.map_or(&[], std::slice::from_ref),
    }
}

/// Whether `name` is `known` but for case, separators, its ending or one slip of the hand.
fn is_near_miss(name: &str, known: &str) -> bool {
    let letters = |text: &str| {
        text.to_lowercase().bytes().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>()
    };
    let (name, known) = (letters(name), letters(known));
    let front = name.iter().zip(&known).take_while(|(a, b)| a == b).count();
    let back = name[front..]
        .iter()
        .rev()
        .zip(known[front..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let (typed, meant) = (&name[front..name.len() - back], &known[front..known.len() - back]);
    let is_slip = (typed.len() <= 1 && meant.len() <= 1)
        || (typed.len() == 2 && typed.iter().rev().eq(meant));
    name == known || (known.len() > 5 && is_slip) || front >= "sandboxdep".len()
}
