//! The variables, the identity and the arguments that a command gets.

use super::*;

#[test]
fn only_the_usual_variables_and_those_that_were_named_are_passed() {
    for_both_users(|world| {
        let run = |flags: &str| {
            let script = r"{ env; cat /proc/1/environ 2> /dev/null | tr '\0' '\n'; } | grep -vE '^(GIT_[AC]|PATH|HOME|PWD|_=|SHLVL|OLDPWD)' | sort -u | xargs";
            let mut run = command(world, &format!("t work {flags}"), script);
            run.envs([
                ("GITHUB_TOKEN", "dummy"),
                ("GIT_DIR", "/x"),
                ("TZ", "UTC"),
                ("LC_TIME", "C"),
            ]);
            run.envs([("API_A", "1"), ("API_B", "2"), ("TMPDIR", "/tmp")]).succeeds()
        };
        assert_eq!(run(""), "LC_TIME=C TZ=UTC\n");
        assert_eq!(
            run("--env API_* --env TZ=CET --env NEW=a=b --env UNSET"),
            "API_A=1 API_B=2 LC_TIME=C NEW=a=b TZ=CET\n"
        );
        assert_eq!(run("--env T*"), "LC_TIME=C TZ=UTC\n");
        assert_eq!(run("--env TMPDIR"), "LC_TIME=C TMPDIR=/tmp TZ=UTC\n");
        json(world, "t work --env =x", "true").fails(125, "usage");
    });
}

#[test]
fn git_commits_under_the_users_identity_or_a_made_up_one() {
    let Some(world) = prepared(World::stamping()) else { return };
    let author = || {
        let script =
            "cd /tmp; git init -q; git commit -qm x --allow-empty; git log --format='%an %ce'";
        let mut run = command(&world, "t work", script);
        for name in ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"] {
            run.env_remove(format!("GIT_{name}"));
        }
        run.succeeds()
    };
    assert_eq!(author(), "stillframe stillframe@localhost\n");
    world.write("home/.gitconfig", "[user]\nname = tester\nemail = tester@example.invalid\n");
    assert_eq!(author(), "tester tester@example.invalid\n");
}

#[test]
fn any_number_of_arguments_arrive_as_they_were() {
    let Some(world) = prepared(World::stamping()) else { return };
    let odd = ["", " ", "*", "$(echo x)", "a\nb", "\u{e}", "é", "'\"\\", "", ""].map(String::from);
    let long = (0..9100).map(|number| format!("{number:040}"));
    let words: Vec<_> = odd.iter().cloned().chain(long).chain(odd.iter().cloned()).collect();
    let mut run = world.stillframe(["exec", "t", "work", "--", "printf", "%s|"]);
    let printed = run.env("PATH", SYSTEM_PATH).args(&words).succeeds();
    assert!(printed == words.join("|") + "|");
}

#[test]
fn cwd_is_relative_to_the_workdir() {
    let Some(world) = prepared(World::stamping()) else { return };
    assert_eq!(
        sh(&world, "t work --workdir /w --cwd lib/deps", "pwd; echo $PWD"),
        "/w/lib/deps\n/w/lib/deps\n"
    );
    assert_eq!(sh(&world, "t work --cwd /tmp", "pwd"), "/tmp\n");
    json(&world, "t work --cwd absent", "true").fails(125, "not_found").naming(&["absent"]);
}

#[test]
fn no_signal_is_blocked_or_ignored_because_the_callers_was() {
    let Some(world) = prepared(World::stamping()) else { return };
    let mut exec = world.command("env");
    exec.env("PATH", SYSTEM_PATH).args(["--block-signal=TERM,ALRM", "--ignore-signal=HUP,ALRM"]);
    // A shell would change the mask itself.
    exec.arg(world.binary()).args(["exec", "t", "work", "--", "cat", "/proc/self/status"]);
    let status = exec.succeeds();
    for field in ["SigBlk:\t", "SigIgn:\t"] {
        let mask = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        // The C library keeps signals 32 and 33 to itself.
        assert_eq!(u64::from_str_radix(mask, 16).unwrap() & !(0b11 << 31), 0, "{field}");
    }
}
