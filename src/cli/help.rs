//! The help that teaches: commands grouped by job, and a short `capture -h`.

use std::env;

use clap::{Command, CommandFactory};

use super::Cli;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Copy a tree safely", &["ls", "capture", "verify", "materialize", "diff", "quiesce", "scan"]),
    (
        "Run a benchmark",
        &["build", "exec", "grade", "start", "stop", "checkpoint", "restore", "run"],
    ),
    ("Ship snapshots", &["pack", "unpack", "export", "key", "trust"]),
    ("Keep the store", &["list", "tag", "gc", "rm"]),
    ("Learn more", &["man", "completions", "help"]),
];

const EXAMPLE: &str = "\
For example:
  stillframe capture app -o app.tar.zst       # freeze the tree as it was at one instant
  stillframe verify app.tar.zst               # prove that the copy is intact
  stillframe materialize app.tar.zst copy     # get a writable tree back";

/// The flags that most captures need.
const USUAL_CAPTURE_FLAGS: [&str; 10] = [
    "output",
    "tag",
    "tasks",
    "checkout",
    "exclude",
    "gitignore",
    "symlinks",
    "wait",
    "pause",
    "json",
];

const SHORT_CAPTURE_END: &str = "\
Examples:
  stillframe capture app -o snapshot
  stillframe capture app -o app.tar.zst --gitignore --wait 30s

`stillframe capture --help` shows every flag.";

/// The command line as the help shows it. This builds every command, so a job does without it.
pub fn command() -> Command {
    let mut top = Cli::command();
    top.build();
    let line = |name: &&str| {
        let about = top.find_subcommand(name).and_then(Command::get_about);
        format!("  {name:<12} {}\n", about.map(ToString::to_string).unwrap_or_default())
    };
    let group = |(heading, names): (&str, &[&str])| {
        format!("{heading}:\n{}\n", names.iter().map(line).collect::<String>())
    };
    let groups = GROUPS.map(group).concat();
    let top = top.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{EXAMPLE}\n\n{groups}Options:\n{{options}}{{after-help}}"
    ));
    if env::args_os().any(|word| word == "--help" || word == "help") {
        return top;
    }
    top.mut_subcommand("capture", |capture| {
        capture.after_help(SHORT_CAPTURE_END).mut_args(|option| match option.get_long() {
            Some(long) if !USUAL_CAPTURE_FLAGS.contains(&long) => option.hide(true),
            Some(_) => option.help_heading(None),
            None => option,
        })
    })
}
