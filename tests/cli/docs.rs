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
use std::{env, fs, thread};

use crate::support::{World, has, symlink};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// What package managers need in order to reach their registries.
const PASSED_THROUGH: [&str; 5] = ["NPM_", "NODE_", "PROXY", "SSL_", "CERT"];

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
        let runs = pages.iter().map(|page| named(page).spawn_scoped(scope, || run(page)).unwrap());
        runs.collect::<Vec<_>>().into_iter().map(|run| run.join().unwrap()).sum()
    });
    assert!(commands > 0);
}

/// The text outside a page's code blocks.
fn prose(text: &str) -> String {
    text.split("```").step_by(2).collect()
}

/// Gives the number of commands that were checked.
fn run(page: &Path) -> usize {
    let text = fs::read_to_string(page).unwrap();
    let needs = text.lines().filter_map(|line| comment(line, "needs"));
    let steps = steps(&text);
    let needs: Vec<_> = needs.flat_map(str::split_whitespace).collect();
    if steps.is_empty() || !needs.iter().copied().all(has) {
        return 0;
    }
    // A page with a sandbox shows overlays, for which the world must not be on one.
    let parent = Path::new("/var/tmp");
    let world = match needs.contains(&"bwrap") {
        true => World::stamping_under(parent),
        false => Some(World::under(parent)),
    };
    let Some(world) = world else { return 0 };
    symlink(world.binary(), &world.path("bin/stillframe"));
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
    let is_passed =
        |name: &str| PASSED_THROUGH.iter().any(|part| name.to_uppercase().contains(part));
    let mut shell = world.command("bash");
    shell.envs(env::vars().filter(|(name, _)| is_passed(name))).env("PROJECT", PROJECT);
    if let Some(npmrc) =
        env::home_dir().map(|home| home.join(".npmrc")).filter(|path| path.exists())
    {
        shell.env("NPM_CONFIG_USERCONFIG", npmrc);
    }
    let shell = shell.arg(world.write("page.sh", script)).output().unwrap();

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
