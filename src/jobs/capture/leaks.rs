//! Finds what ties a snapshot to the tree that it came from.
//!
//! A virtual environment, a shim or a build folder may have the root's absolute path written
//! inside. A run that uses one executes the original's code instead of its own,
//! unless its workspace appears at that very path.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::{RelPath, text};
use crate::fs::Cursor;
use crate::model::{Algorithm, Entry, Manifest, Node, Role, Root, Workdir, links};
use crate::store::Store;
use crate::sys::Dir;

/// How many of the files a warning names.
const NAMED: usize = 3;

/// Build tools write the source's path into these, and later build whatever is there.
const BUILD_FILES: [&str; 9] = [
    "CMakeCache.txt",
    "build.ninja",
    "cmake_install.cmake",
    "compile_commands.json",
    "config.status",
    "meson-info.json",
    "package_config.json",
    "project.assets.json",
    "pyvenv.cfg",
];

/// Ends the part of a warning that is the same for every task with that root.
const END_OF_SUBJECT: &str = "\" is in \"";

/// How much of a file is searched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// Its first 64 KiB.
    Head,
    /// Its first line, if that starts with `#!`.
    Shebang,
}

/// A spelling of the root's absolute path, and the entries that hold it.
pub(super) struct Leak<'a> {
    pub(super) path: Workdir,
    holders: Vec<&'a RelPath>,
}

/// Searches the launchers and links of `manifest` for the path `root`. The spelling
/// that most of them hold comes first.
///
/// A file is read from the first of `trees` that has it. A `store` remembers the files
/// that held nothing, so they are not opened again.
pub(super) fn find<'a>(
    manifest: &'a Manifest,
    trees: &[&Dir],
    root: &Path,
    store: Option<&Store>,
) -> Vec<Leak<'a>> {
    let paths = spellings(root);
    let key = (&paths, manifest.roots.iter().map(|root| &root.source).collect::<Vec<_>>());
    let known_clear = store.map(|store| store.searched(&key)).unwrap_or_default();
    let mut clear = HashSet::new();
    let mut holders = vec![Vec::new(); paths.len()];
    let first_in = |text: &[u8]| paths.iter().position(|path| mentions(text, path));

    let mut cursors: Vec<_> = trees.iter().map(|tree| Cursor::new(tree)).collect();
    let mut buffer = vec![0; 64 << 10];
    let mut read = |cursor: &mut Cursor, path: &RelPath, search: Extent| {
        let file = cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name)).ok()?;
        let length = file.read_at(search.room(&mut buffer), 0).ok()?;
        Some(search.part_of(&buffer[..length]).and_then(first_in))
    };
    for owner in manifest.roots.iter().filter(|root| root.role != Role::Git) {
        for entry in manifest.own_entries(owner) {
            let found = match (&entry.node, search_for(entry)) {
                (Node::Symlink { link }, _) => first_in(link),
                (Node::File(file), Some(search)) => {
                    let token =
                        Algorithm::Blake3.hash(&[&file.hash.0[..], &[search as u8]].concat());
                    let found = match known_clear.contains(&token) {
                        true => Some(None),
                        false => cursors.iter_mut().find_map(|at| read(at, &entry.path, search)),
                    };
                    clear.extend((found == Some(None)).then_some(token));
                    found.flatten()
                }
                _ => None,
            };
            if let Some(spelling) = found {
                holders[spelling].push(&entry.path);
            }
        }
    }
    if let Some(store) = store.filter(|_| !clear.is_subset(&known_clear)) {
        store.remember_searched(&key, &clear);
    }
    let leaks = paths.into_iter().zip(holders).map(|(path, holders)| Leak { path, holders });
    let mut leaks: Vec<_> = leaks.filter(|leak| !leak.holders.is_empty()).collect();
    leaks.sort_by_key(|leak| std::cmp::Reverse(leak.holders.len()));
    leaks
}

impl Leak<'_> {
    pub(super) fn warning(&self) -> String {
        let named: Vec<_> = self.holders.iter().take(NAMED).map(ToString::to_string).collect();
        let more = match self.holders.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let path = self.path.as_path();
        format!(
            "the root's absolute path {} is in {}{more}: a run elsewhere would use the \
             original's code; record the path with --workdir {}",
            text::quote(path),
            named.join(", "),
            text::shell_word(&text::escape(path)),
        )
    }
}

/// What a warning is about. Warnings of one path differ only in the files that they name.
pub(super) fn subject(warning: &str) -> &str {
    warning.split_once(END_OF_SUBJECT).map_or(warning, |(subject, _)| subject)
}

/// The root as it was typed, as the shell calls it, and with its links resolved.
fn spellings(root: &Path) -> Vec<Workdir> {
    let Ok(resolved) = root.canonicalize() else { return Vec::new() };
    let shell_directory = std::env::var_os("PWD").map(PathBuf::from);
    let typed = [std::path::absolute(root).ok(), shell_directory.map(|here| here.join(root))];
    let typed =
        typed.into_iter().flatten().filter(|path| path.canonicalize().is_ok_and(|p| p == resolved));
    let mut all: Vec<_> =
        typed.chain([resolved.clone()]).filter_map(|path| Workdir::parse(&path).ok()).collect();
    all.dedup();
    all
}

fn search_for(entry: &Entry) -> Option<Extent> {
    let (file, (parent, name)) = (entry.file()?, entry.path.split_last()?);
    let name = name.as_bytes();
    let folder = parent.as_bytes().rsplit(|&byte| byte == b'/').next();
    let is_import_hook = name.ends_with(b".pth")
        || name.ends_with(b".egg-link")
        || name.starts_with(b"__editable__");
    let is_build_file =
        BUILD_FILES.iter().any(|known| known.as_bytes() == name) || name.ends_with(b".d");
    let is_executable = file.mode & 0o100 != 0;
    match folder {
        _ if is_import_hook || is_build_file => Some(Extent::Head),
        Some(b".bin") => Some(Extent::Head),
        // pip moves a long interpreter path to a script's second line.
        Some(b"bin") if is_executable || name == b"activate" => Some(Extent::Head),
        Some(b"bin") => Some(Extent::Shebang),
        _ => is_executable.then_some(Extent::Shebang),
    }
}

impl Extent {
    fn room(self, buffer: &mut [u8]) -> &mut [u8] {
        if self == Self::Shebang { &mut buffer[..4 << 10] } else { buffer }
    }

    /// A binary file may name the root in its debugging data, which does no harm.
    fn part_of(self, head: &[u8]) -> Option<&[u8]> {
        if self == Self::Head && !head.contains(&0) {
            return Some(head);
        }
        head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()
    }
}

/// Whether `text` holds `path` as a whole, and not as part of a longer name.
fn mentions(text: &[u8], path: &Workdir) -> bool {
    let path = path.as_path().as_os_str().as_bytes();
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    // After `$basedir`, `}` or `)`, as in a shell script, the path is a relative one's end.
    let continues = |byte: &u8| is_in_name(byte) || b"})".contains(byte);
    let is_whole = |at: usize| {
        text[at..].starts_with(path)
            && !text[..at].last().is_some_and(continues)
            && !text.get(at + path.len()).is_some_and(is_in_name)
    };
    (0..text.len()).any(|at| text[at] == b'/' && is_whole(at))
}

/// Warns of mounts that are of no use by themselves, as a package's
/// `node_modules` is without the one at the top of a pnpm workspace.
pub(super) fn hollow_mounts(manifest: &Manifest) -> Option<String> {
    // A package manager's shims lead through the links beside them.
    let is_shim = |entry: &Entry| {
        entry.path.parent().is_some_and(|dir| dir.name().is_some_and(|n| n.as_bytes() == b".bin"))
    };
    let has_only_links = |mount: &&Root| {
        let mut entries = manifest.subtree(&mount.target).iter();
        entries.all(|entry| entry.file().is_none() || is_shim(entry))
    };
    let mounts = manifest.roots.iter().filter(|root| root.role == Role::Mount);
    let mut mounts = mounts.filter(has_only_links).peekable();
    mounts.peek()?;

    let all = links_of(&manifest.entries);
    let is_captured = |path: RelPath| path.is_root() || manifest.entry(&path).is_some();
    let is_hollow = |mount: &&Root| {
        let own = links_of(manifest.subtree(&mount.target));
        let mut ends = own.iter().map(|(path, text)| links::follow(&all, path, text));
        !own.is_empty() && !ends.any(|end| end.inside().is_some_and(is_captured))
    };
    let hollow: Vec<_> = mounts.filter(is_hollow).collect();
    let others = match hollow.len().checked_sub(1)? {
        0 => String::new(),
        more => format!(" (like {more} more)"),
    };
    Some(format!(
        "the mount {}{others} holds only links to files that were not captured; capture those too",
        hollow[0].target
    ))
}

fn links_of(entries: &[Entry]) -> BTreeMap<RelPath, &[u8]> {
    let links = entries.iter().filter_map(|entry| match &entry.node {
        Node::Symlink { link } => Some((entry.path.clone(), &link[..])),
        _ => None,
    });
    links.collect()
}
