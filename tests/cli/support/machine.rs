//! What a test needs of the machine, and what happens when that is missing.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use super::World;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Says that the running test cannot run here. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(
        env::var_os("STILLFRAME_TEST_NO_SKIP").is_none(),
        "this test may not be skipped: {reason}"
    );
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Past the harness, which hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}

/// Whether `program` is installed. If not, the test is skipped and should return.
pub fn has(program: &str) -> bool {
    let found = env::split_paths(&env::var_os("PATH").unwrap())
        .any(|folder| folder.join(program).is_file());
    if !found {
        skip(&format!("{program} is not installed"));
    }
    found
}

/// A file system of the test's own. Declare it after its world, so that it goes first.
/// If it cannot be mounted, the test is skipped and should return.
pub struct Mounted(pub PathBuf);

impl Mounted {
    pub fn tmpfs(world: &World, at: &str, size: &str) -> Option<Self> {
        Self::mount(
            &world.path(at),
            ["-t", "tmpfs", "-o", &format!("size={size},mode=755"), "tmpfs"],
        )
    }

    pub fn bind(world: &World, source: &str, at: &str) -> Option<Self> {
        Self::mount(&world.path(at), ["--bind".as_ref(), world.path(source).as_os_str()])
    }

    pub fn overlay(world: &World, lower: &str, at: &str) -> Option<Self> {
        let [lower, upper, work] = [lower, "overlay-upper", "overlay-work"].map(|name| {
            fs::create_dir_all(world.path(name)).unwrap();
            world.path(name).display().to_string()
        });
        let options = format!("lowerdir={lower},upperdir={upper},workdir={work},redirect_dir=off");
        Self::mount(&world.path(at), ["-t", "overlay", "-o", &options, "overlay"])
    }

    /// A loop image, formatted by a command such as `mkfs.xfs -q`.
    pub fn image(world: &World, at: &str, mebibytes: u64, mkfs: &str) -> Option<Self> {
        let (image, words) = (world.path("image"), mkfs.split(' ').collect::<Vec<_>>());
        if !is_root() {
            skip("mounting needs root");
            return None;
        }
        has(words[0]).then_some(())?;
        fs::File::create(&image).unwrap().set_len(mebibytes << 20).unwrap();
        super::Run::succeeds(Command::new(words[0]).args(&words[1..]).arg(&image));
        Self::mount(&world.path(at), ["-o".as_ref(), "loop".as_ref(), image.as_os_str()])
    }

    pub fn btrfs(world: &World, at: &str) -> Option<Self> {
        Self::image(world, at, 128, "mkfs.btrfs -q")
    }

    /// Shows `backing` through FUSE, with directory times that never change.
    pub fn fuse(world: &World, backing: &str, at: &str) -> Option<Self> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/torturing/fixed_times_fs.py");
        let paths = [backing, at].map(|name| world.path(name));
        paths.iter().for_each(|path| fs::create_dir_all(path).unwrap());
        let device = |path: &PathBuf| path.metadata().unwrap().dev();
        let mut command = Command::new(script);
        command.args(&paths).stdout(Stdio::null()).stderr(Stdio::null());
        let Some(Ok(mut server)) = is_root().then(|| command.spawn()) else {
            skip("mounting FUSE needs root and /usr/bin/python3");
            return None;
        };
        while device(&paths[0]) == device(&paths[1]) {
            if server.try_wait().unwrap().is_some() {
                skip("mounting FUSE needs /dev/fuse and python3-fusepy");
                return None;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        // The server exits when it is unmounted.
        std::thread::spawn(move || server.wait());
        Some(Self(world.path(at)))
    }

    pub fn mount(at: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Option<Self> {
        fs::create_dir_all(at).unwrap();
        let output = Command::new("mount").args(arguments).arg(at).output().unwrap();
        if !output.status.success() {
            skip(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("cannot mount"));
        }
        output.status.success().then(|| Self(at.to_owned()))
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// Whether bubblewrap has overlays. Ubuntu 24.04's has none.
#[derive(Clone, Copy, Debug)]
pub enum Overlays {
    Real,
    Missing,
}

impl Overlays {
    /// Without overlays, puts a `bwrap` into `folder` that neither lists nor takes their options.
    pub fn install(self, world: &World, folder: &str) {
        const SCRIPT: &str = r#"#!/bin/bash
PATH=/usr/local/bin:/usr/bin:/bin
[ "$1" != --help ] || { bwrap --help | grep -v overlay; exit; }
if [ "$1" = --args ] && grep -qze '^--overlay' /proc/$$/fd/$2; then
    echo 'bwrap: Unknown option --overlay-src' >&2; exit 1
fi
exec env -i bwrap "$@"
"#;
        fs::create_dir_all(world.path(folder)).unwrap();
        if let Self::Missing = self {
            super::chmod(&world.write(format!("{folder}/bwrap"), SCRIPT), 0o755);
        }
    }
}
