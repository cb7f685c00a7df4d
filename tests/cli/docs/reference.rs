//! `docs/commands.md` has every command, flag and error code, and none that does not exist.

use std::collections::{BTreeMap, BTreeSet};

use super::prose;
use crate::support::{Run, World};

const PAGE: &str = include_str!("../../../docs/commands.md");

/// A program cannot list the variants of `Code`, so they are read from its source.
const ERROR_SOURCE: &str = include_str!("../../../src/base/error.rs");

type Words = BTreeSet<String>;

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split(end).next().unwrap()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.contains(char::is_alphabetic)
}

/// The words that `text` sets in backticks.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2).flat_map(words)
}

/// Each command's options as `--help` has them. An option is its spellings, such as `-q, --quiet`.
fn options_by_command() -> BTreeMap<String, Vec<Words>> {
    let world = World::new();
    let options = |command: &str| {
        let help = world.stillframe([command, "--help"]).succeeds();
        // A description that wraps is indented further than any option.
        let lines =
            help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let spellings = lines.map(|line| {
            let names = line.trim_start().split("  ").next().unwrap();
            words(names).filter(|word| is_flag(word)).map(String::from).collect::<Words>()
        });
        spellings.filter(|spellings| !spellings.contains("--help")).collect()
    };
    let help = world.stillframe(["--help"]).succeeds();
    let listed = between(&help, "Copy a tree safely:\n", "Options:").lines();
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    commands.filter(|name| *name != "help").map(|name| (name.into(), options(name))).collect()
}

/// Each command's flags as the synopsis has them, with groups such as `TRUST` expanded.
fn synopsis() -> BTreeMap<String, Words> {
    let block = between(PAGE, "```text\n", "```").replace("\n ", " ");
    let mut rows = BTreeMap::<&str, String>::new();
    for (name, rest) in block.lines().filter_map(|line| line.split_once(' ')) {
        rows.entry(name).or_default().push_str(rest);
    }
    let is_group = |name: &str| name.chars().all(char::is_uppercase);
    let flags = |command: &str| {
        let (mut flags, mut pending) = (Words::new(), vec![command, "ALL"]);
        while let Some(name) = pending.pop() {
            flags.extend(words(&rows[name]).filter(|word| is_flag(word)).map(String::from));
            pending.extend(words(&rows[name]).filter(|w| is_group(w) && rows.contains_key(w)));
        }
        flags
    };
    rows.keys().filter(|name| !is_group(name)).map(|name| (name.to_string(), flags(name))).collect()
}

#[test]
fn the_synopsis_gives_each_command_its_own_flags() {
    let (real, synopsis) = (options_by_command(), synopsis());
    assert_eq!(Vec::from_iter(synopsis.keys()), Vec::from_iter(real.keys()));
    for (command, options) in &real {
        let listed = &synopsis[command];
        let missing = Vec::from_iter(options.iter().filter(|option| option.is_disjoint(listed)));
        assert!(missing.is_empty(), "the synopsis of {command} lacks {missing:?}");
        let exists = |flag: &String| options.iter().any(|option| option.contains(flag));
        let invented = Vec::from_iter(listed.iter().filter(|flag| !exists(flag)));
        assert!(invented.is_empty(), "{command} does not take {invented:?}");
    }
}

#[test]
fn the_text_explains_every_command_and_flag_and_invents_none() {
    let (real, prose) = (options_by_command(), prose(PAGE));
    let named: Words = quoted(&prose).map(String::from).collect();
    for (command, options) in &real {
        assert!(named.contains(command), "{command} is not explained");
        let missing = Vec::from_iter(options.iter().filter(|option| option.is_disjoint(&named)));
        assert!(missing.is_empty(), "{missing:?} of {command} is not explained");
    }
    // Short flags are passed over, since the page also names those of other programs.
    let long = named.iter().filter(|word| is_flag(word) && word.starts_with("--"));
    let is_in_help = |flag: &&String| real.values().flatten().any(|option| option.contains(*flag));
    let others = Vec::from_iter(long.filter(|flag| !is_in_help(flag)));
    assert_eq!(others, ["--environment"], "this alone is hidden from the help");
}

#[test]
fn the_table_of_exit_statuses_has_exactly_the_error_codes() {
    let lines = between(ERROR_SOURCE, "pub enum Code {", "\n}").lines().map(str::trim);
    let variants = lines.filter(|line| line.starts_with(char::is_uppercase));
    let snake_case = |variant: &str| {
        let letters = variant.trim_end_matches(',').chars();
        let parts = letters.map(|c| if c.is_uppercase() { format!("_{c}") } else { c.into() });
        parts.collect::<String>()[1..].to_lowercase()
    };
    let real: Words = variants.map(snake_case).collect();

    let rows = between(PAGE, "`error.code` |\n", "\n\n").lines();
    let cells = rows.map(|row| row.rsplit('|').nth(1).unwrap());
    let listed: Words = cells.flat_map(quoted).map(String::from).collect();
    let wrong = Vec::from_iter(real.symmetric_difference(&listed));
    assert!(wrong.is_empty(), "only the page or only the program has {wrong:?}");
}
