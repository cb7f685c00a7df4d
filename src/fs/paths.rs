//! The user's own paths: roots, outputs, keys and stores. Unlike anything below
//! a root, these may lead through links.

use std::env;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::base::{
    Cancellable, Code, Context, Control, Error, MAX_KERNEL_PATH, Name, RelPath, Result,
    read_failure,
};
use crate::sys::{self, Dir, Inode, OsError};

/// The absolute path without links or `..`, whether or not its end exists yet.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf> {
    if let Ok(real) = path.canonicalize() {
        return Ok(real);
    }
    // Callers look at each ancestor, which takes the square of a path's length or worse.
    if path.as_os_str().len() > MAX_KERNEL_PATH {
        let problem = format!("is longer than {MAX_KERNEL_PATH} bytes");
        return Err(Error::about(Code::PathLimit, path, problem).with_hint("shorten it"));
    }
    let absolute = std::path::absolute(path)
        .map_err(|cause| Error::io("resolve", path, cause).with_code(Code::Usage))?;
    // Nothing exists below a missing name, so those that follow one are only counted.
    let mut resolved = PathBuf::new();
    let mut missing = 0_usize;
    for component in absolute.components() {
        if component == Component::ParentDir {
            resolved.pop();
            missing = missing.saturating_sub(1);
            continue;
        }
        resolved.push(component);
        match (missing == 0).then(|| resolved.canonicalize()) {
            Some(Ok(real)) => resolved = real,
            _ => missing += 1,
        }
    }
    Ok(resolved)
}

/// As [`resolve`], but a link at the end stands for itself.
pub(crate) fn resolve_parent(path: &Path) -> Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(resolve(&Path::new(".").join(parent))?.join(name)),
        _ => resolve(path),
    }
}

/// The parent and last name of a resolved path; `/` has neither.
pub(crate) fn split(resolved: &Path) -> Option<(&Path, Name<'_>)> {
    Some((resolved.parent()?, Name::new(resolved.file_name()?.as_bytes())?))
}

/// Where a resolved path lies in a directory, if it does. Inodes are compared,
/// not names, so a bind mount of the directory does not hide it.
pub(crate) fn inside(resolved: &Path, directory: Inode) -> Option<RelPath> {
    let top = resolved.ancestors().find(|above| sys::inode_at(above) == Ok(directory))?;
    RelPath::parse(&Path::new(".").join(resolved.strip_prefix(top).ok()?)).ok()
}

/// As [`inside`], for two paths as the user gave them.
pub(crate) fn place_in(path: &Path, directory: &Path) -> Option<RelPath> {
    inside(&resolve(path).ok()?, sys::inode_at(directory).ok()?)
}

pub(crate) fn open_dir(path: &Path) -> Result<Dir> {
    Dir::open(path).map_err(|cause| Error::input("open", path, cause))
}

/// Opens a directory at a resolved path, making what is missing of it with
/// `mode` less the umask. Adds each directory made to `made`.
///
/// Every output gets its directory here, so this is where a snapshot is refused.
pub(crate) fn create_dirs(resolved: &Path, mode: u32, made: &mut Vec<PathBuf>) -> Result<Dir> {
    super::refuse_frozen(resolved)?;
    let mut missing = Vec::new();
    let mut at = resolved;
    let mut dir = loop {
        match (Dir::open(at), split(at)) {
            (Err(OsError::NotFound), Some((parent, name))) => {
                missing.push((at, name));
                at = parent;
            }
            (opened, _) => break opened.map_err(|cause| Error::input("open", at, cause))?,
        }
    };
    for (path, name) in missing.into_iter().rev() {
        let created = dir.create_dir(name, mode);
        if created != Err(OsError::AlreadyExists) {
            created.map_err(|cause| Error::input("create", path, cause))?;
            made.push(path.to_owned());
        }
        dir = dir.open_dir(name).map_err(|cause| Error::input("open", path, cause))?;
        let given = dir.stat().cannot("stat", path)?.identity.mode & 0o7777;
        if created.is_ok() && given & 0o700 != 0o700 {
            dir = dir.set_mode(given | 0o700).and_then(|()| dir.reopen()).cannot("create", path)?;
        }
    }
    Ok(dir)
}

/// Opens a file that the user named, or stdin for `-`.
pub(crate) fn open_input(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(sys::open_path(path).map_err(|cause| read_failure(path, cause))?))
}

/// The bytes of a file that the user named, or of stdin for `-`.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let too_large =
        || io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {limit} bytes"));
    let input: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = sys::open_path(path)?;
        if file.metadata()?.len() > limit {
            return Err(too_large());
        }
        Box::new(file)
    };
    // A pipe may stall for ever, and a signal must end that wait.
    let input = Cancellable { input, origin: path, control: &Control::new() };
    let mut bytes = vec![];
    input.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// As [`read`], with `invalid` as the code for a file that is too large.
pub(crate) fn read_input(path: &Path, limit: u64, invalid: Code) -> Result<Vec<u8>> {
    read(path, limit).map_err(|cause| match cause.kind() {
        io::ErrorKind::FileTooLarge => Error::input("read", path, cause).with_code(invalid),
        _ => read_failure(path, cause),
    })
}

/// The value of a variable that names a path, unless it is empty.
pub(crate) fn from_env(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// An XDG base directory, which the specification requires to be absolute.
pub(crate) fn xdg(variable: &str, below_home: &str) -> Option<PathBuf> {
    let named = from_env(variable).filter(|path| path.is_absolute());
    named.or_else(|| Some(from_env("HOME")?.join(below_home)))
}
