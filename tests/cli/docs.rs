//! Runs the commands in the README and in `docs/`, each page in one shell.
//!
//! In a `console` block, `$ ` starts a command and `> ` continues it. The lines
//! after it are its output, in which `…` matches any text, or any lines if it
//! stands alone; `[exit N]` at the end expects a failure. A block opened with
//! `file=PATH` is written to that path. `<!-- needs: PROGRAM... -->` names what a
//! page needs, and `<!-- setup: COMMAND -->` is a command that readers do not see.

mod links;
mod reference;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use crate::support::{Overlays, Run, World, has, symlink};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
struct Step {
    command: String,
    /// Absent for a step whose output does not matter.
    expected: Option<Vec<String>>,
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(PROJECT).join("docs")).unwrap().map(|e| e.unwrap().path());
    let all = docs.chain(["README.md", "CHANGELOG.md"].map(|name| Path::new(PROJECT).join(name)));
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[test]
fn every_command_does_what_its_page_says() {
    let only = env::var_os("DOCS_PAGE");
    let mut pages = pages();
    pages.retain(|page| only.is_none() || page.file_stem() == only.as_deref());
    let commands: usize = thread::scope(|scope| {
        let named = |page: &PathBuf| thread::Builder::new().name(page.display().to_string());
        let runs = pages.iter().map(|page| {
            named(page).spawn_scoped(scope, || run(page, plain_world, Overlays::Real)).unwrap()
        });
        runs.collect::<Vec<_>>().into_iter().map(|run| run.join().unwrap()).sum()
    });
    assert!(commands > 0);
}

/// Ubuntu's bubblewrap has no overlays, and most people are not root.
#[test]
fn the_walk_through_needs_neither_privilege_nor_overlays() {
    let page = Path::new(PROJECT).join("docs/walkthrough.md");
    run(&page, plain_world, Overlays::Missing);
    for overlays in [Overlays::Real, Overlays::Missing] {
        run(&page, |_| World::stamping_unprivileged(), overlays);
    }
}

/// A page with a sandbox shows overlays, for which the world must not be on one.
fn plain_world(needs: &[&str]) -> Option<World> {
    let parent = Path::new("/var/tmp");
    if needs.contains(&"bwrap") {
        World::stamping_under(parent)
    } else {
        Some(World::under(parent))
    }
}

/// Fills `bin`. The programs are copied, since another user may be unable to reach them.
fn install_programs(world: &World, needs: &[&str], overlays: Overlays) {
    overlays.install(world, "bin");
    symlink(world.binary(), &world.path("bin/stillframe"));
    let script = r#"for program; do cp "$(command -v "$program")" "$0"; done"#;
    let installers = needs.iter().filter(|program| ["pnpm", "uv"].contains(program));
    let mut copy = Command::new("sh");
    copy.args(["-ec", script]).arg(world.path("bin")).args(installers);
    copy.arg(Path::new(PROJECT).join("examples/apply-patch")).succeeds();
}

/// The text outside a page's code blocks.
fn prose(text: &str) -> String {
    text.split("```").step_by(2).collect()
}

/// Gives the number of commands that were checked.
fn run(page: &Path, make_world: fn(&[&str]) -> Option<World>, overlays: Overlays) -> usize {
    let text = fs::read_to_string(page).unwrap();
    let needs = text.lines().filter_map(|line| comment(line, "needs"));
    let steps = steps(&text);
    let needs: Vec<_> = needs.flat_map(str::split_whitespace).collect();
    if steps.is_empty() || !needs.iter().copied().all(has) {
        return 0;
    }
    let Some(world) = make_world(&needs) else { return 0 };
    install_programs(&world, &needs, overlays);
    let mut script = String::from("umask 022; world=$PWD; PATH=$world/bin:$PATH; cd src\n");
    script.push_str("trap 'kill $(jobs -p) 2>/dev/null' EXIT\n");
    for (n, step) in steps.iter().enumerate() {
        writeln!(
            script,
            "{{ {}\n}} >\"$world/{n}.out\" 2>&1; echo $? >\"$world/{n}.status\"",
            step.command
        )
        .unwrap();
    }
    let script = world.write("page.sh", script);
    let shell = world.command("bash").arg(script).output().unwrap();

    for (n, Step { command, expected }) in steps.iter().enumerate() {
        let status = fs::read_to_string(world.path(format!("{n}.status")));
        let status = status.unwrap_or_else(|_| panic!("the shell ended at `{command}`: {shell:?}"));
        let output = String::from_utf8_lossy(&fs::read(world.path(format!("{n}.out"))).unwrap())
            .into_owned();
        let mut expected: Vec<_> =
            expected.as_ref().map_or(vec!["…"], |all| all.iter().map(String::as_str).collect());
        let exit = expected.pop_if(|line| line.starts_with("[exit ")).unwrap_or("[exit 0]");
        let found: Vec<_> = output.trim_end().lines().collect();
        let is_right =
            exit == format!("[exit {}]", status.trim()) && lines_match(&expected, &found);
        assert!(
            is_right,
            "$ {command}\n-- expected\n{}\n{exit}\n-- found\n{output}[exit {}]",
            expected.join("\n"),
            status.trim()
        );
    }
    steps.len()
}

fn comment<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    line.strip_prefix("<!-- ")?.strip_prefix(label)?.strip_prefix(": ")?.strip_suffix(" -->")
}

fn steps(text: &str) -> Vec<Step> {
    let (mut steps, mut lines) = (Vec::<Step>::new(), text.lines());
    while let Some(line) = lines.next() {
        steps.extend(
            comment(line, "setup").map(|command| Step { command: command.into(), expected: None }),
        );
        let Some(info) = line.strip_prefix("```") else { continue };
        let block: Vec<_> = lines.by_ref().take_while(|line| *line != "```").collect();
        if let Some((_, path)) = info.split_once("file=") {
            let content = block.join("\n");
            let command = format!(
                "mkdir -p \"$(dirname {path})\" && cat >{path} <<'END_OF_FILE'\n{content}\nEND_OF_FILE"
            );
            steps.push(Step { command, expected: None });
        }
        for line in block.into_iter().filter(|_| info == "console") {
            if let Some(command) = line.strip_prefix("$ ") {
                steps.push(Step { command: command.into(), expected: Some(Vec::new()) });
                continue;
            }
            let Step { command, expected } = steps.last_mut().unwrap();
            let expected = expected.as_mut().unwrap();
            match line.strip_prefix("> ").filter(|_| expected.is_empty()) {
                Some(more) => write!(command, "\n{more}").unwrap(),
                None => expected.push(line.into()),
            }
        }
    }
    for expected in steps.iter_mut().filter_map(|step| step.expected.as_mut()) {
        while expected.pop_if(|line| line.is_empty()).is_some() {}
    }
    steps
}

fn lines_match(expected: &[&str], found: &[&str]) -> bool {
    match (expected, found) {
        (["…", rest @ ..], _) => {
            (0..=found.len()).any(|skipped| lines_match(rest, &found[skipped..]))
        }
        ([pattern, rest @ ..], [line, more @ ..]) => {
            line_matches(pattern, line.trim_end()) && lines_match(rest, more)
        }
        _ => expected.is_empty() && found.is_empty(),
    }
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else { return pattern == line };
    line.strip_prefix(start).is_some_and(|line| {
        (0..=line.len()).any(|at| line.get(at..).is_some_and(|tail| line_matches(rest, tail)))
    })
}

#[test]
fn output_that_differs_does_not_match() {
    assert!(lines_match(&["a…c", "…", "z"], &["abbc", "1", "2", "z"]));
    assert!(!lines_match(&["a…c"], &["abd"]));
    assert!(!lines_match(&["a"], &["a", "b"]));
    assert!(!lines_match(&["a", "…", "z"], &["a", "y"]));
}
