//! Modes are part of the instant, and a hard link from elsewhere is no change.

use super::*;

/// `first` and `second` have the mode 755 whenever they are looked at, but never together.
fn taking_turns(mut race: Race, first: &'static str, second: &'static str) -> Race {
    for nth in 1..=20 {
        for (open, closed) in [(first, second), (second, first)] {
            for moment in [Moment::Looking, Moment::Opening] {
                race = race.at(moment, open, nth, move |t| {
                    t.chmod(closed, 0o700);
                    t.chmod(open, 0o755);
                });
            }
        }
    }
    race
}

#[test]
fn modes_that_never_coexist_are_never_captured() {
    for (first, second) in [("a", "z"), ("d", "e"), ("a", "d"), ("d/x", "e/y")] {
        for parent in ["/var/tmp", "/dev/shm"] {
            for race in [Race::under(parent), Race::under(parent).excluding("*.log")] {
                let race = taking_turns(race, first, second);
                let capture = Capture::new(race.source()).destination(race.destination.clone());
                let result = capture.signing(Signing::Unsigned).run(&race.control);
                let error = result.expect_err(&format!("{first} and {second} in {parent}"));
                assert!(error.code().is_busy(), "{error}");
                let is_named =
                    |path: &PathBuf| [first, second].iter().any(|it| path == Path::new(it));
                assert!(!error.paths().is_empty() && error.paths().iter().all(is_named), "{error}");
            }
        }
    }
}

#[test]
fn a_hard_linker_that_never_rests_raises_no_alarm() {
    let race = Race::new();
    // It reaches one more directory in every pass, which no watch has covered yet.
    let files: Vec<_> = (0..20).map(|n| format!("{n}/file")).collect();
    files.iter().for_each(|file| race.tree().write(file, "old"));
    symlink("a", race.tree().path("l")).unwrap();
    let tree = race.tree();
    let mut moments = 0;
    race.control.seam().always(move || {
        moments += 1;
        let reached = files.iter().take(moments / 100).map(String::as_str);
        for path in reached.chain(["a", "z", "l"]) {
            fs::hard_link(tree.path(path), tree.path("../linked")).unwrap();
            fs::remove_file(tree.path("../linked")).unwrap();
        }
    });
    assert_eq!(race.succeeds().evidence, Evidence::Reread);
}

#[test]
fn a_write_that_is_undone_does_not_pass_for_a_hard_link() {
    let race = (1..=4).fold(Race::new(), |race, nth| {
        race.at(Moment::Pass, ".", nth, |t| {
            t.rewrite("a", "new");
            t.rewrite("a", "old");
        })
    });
    let capture = Capture::new(race.source()).destination(race.destination.clone());
    let error = capture.signing(Signing::Unsigned).run(&race.control).unwrap_err();
    assert_eq!((error.code(), error.paths()), (Code::ChangedAfterCopying, &["a".into()][..]));
}
