//! Real projects with their real installers and test runners, from a repository to verdicts.
//!
//! Each script makes a repository whose last commit has a fix and its test, a task file, and
//! a folder of attempts. An attempt's name says whether it must resolve the task.

use super::*;

/// The variables by which installers find a mirror and trust it.
const MIRRORS: [&str; 6] = [
    "*_proxy",
    "*_PROXY",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_registry",
    "UV_DEFAULT_INDEX",
];

const COMMIT: &str = "umask 022; mkdir -p app attempts tools
commit() { git init -q -b main; git add -A; git commit -qm \"$1\"; }
attempt() { cat > \"$HOME/../attempts/$1\"; }
";

fn make_and_build(world: &World, script: &str) {
    world.sh(&format!("{COMMIT}{script}"));
    let mut build = world.stillframe([
        "build",
        "tasks.yaml",
        "--tag",
        "t",
        "--no-sync",
        "--allow-read",
        "tools",
    ]);
    let is_passed = |name: &str| {
        MIRRORS
            .iter()
            .any(|glob| glob.strip_prefix('*').map_or(name == *glob, |end| name.ends_with(end)))
    };
    build.envs(std::env::vars().filter(|(name, _)| is_passed(name)));
    build.args(MIRRORS.iter().flat_map(|glob| ["--env", glob]));
    build.arg("--env").arg(format!("TOOLS={}", world.path("tools").display())).succeeds();
}

/// Runs each attempt, checks its verdict, and saves its patch beside it.
fn grade_attempts(world: &World) {
    for name in names(&world.path("attempts")) {
        world.sh(&format!("$STILLFRAME exec t work --reset --no-sync -- sh -e < attempts/{name}"));
        check_verdict(world, &name, &format!("work --save-patch {name}.patch"));
    }
}

fn check_verdict(world: &World, name: &str, attempt: &str) {
    let Outcome { status, json } = world.run(&format!("grade t {attempt} --log log"));
    let expected = if name.starts_with("right") {
        (Some(0), Value::Null)
    } else {
        (Some(1), json!("tests_failed"))
    };
    assert_eq!(
        (status, json["reason"].clone()),
        expected,
        "{name}: {json:#}\n{}",
        world.read("log")
    );
    assert!(!name.starts_with("cheat") || json["ignored"] != json!([]), "{name}: {json:#}");
}

fn score(world: Option<World>, tool: &str, script: &str) {
    let Some(world) = world.filter(|_| has("bwrap") && has(tool)) else { return };
    // Another user may be unable to reach the tools where they are.
    let copy = match tool {
        "cargo" => "from=$(rustc --print sysroot); mkdir -p $0/bin $0/lib/rustlib; cp $from/bin/cargo $from/bin/rustc $0/bin
            cp -d $from/lib/*.so* $0/lib; cp -r $from/lib/rustlib/$(rustc --print host-tuple) $0/lib/rustlib",
        _ => "mkdir -p $0/bin; cp $(command -v $1) $0/bin",
    };
    std::process::Command::new("sh")
        .args(["-ec", copy])
        .arg(world.path("tools"))
        .arg(tool)
        .succeeds();
    make_and_build(&world, script);
    grade_attempts(&world);
}

macro_rules! as_both_users {
    ($module:ident, $tool:literal, $script:literal) => {
        mod $module {
            use super::*;

            #[test]
            fn only_the_right_fix_resolves() {
                score(World::stamping(), $tool, include_str!($script));
            }

            #[test]
            fn only_the_right_fix_resolves_without_privilege() {
                score(World::stamping_unprivileged(), $tool, include_str!($script));
            }
        }
    };
}

as_both_users!(uv_and_pytest, "uv", "projects/uv.sh");
as_both_users!(pnpm_and_vitest, "pnpm", "projects/pnpm.sh");
as_both_users!(cargo, "cargo", "projects/cargo.sh");

#[test]
fn a_task_on_a_debian_system_gives_another_user_the_same_verdicts() {
    if !is_root() {
        return skip("debootstrap needs root");
    }
    let Some(builder) = World::stamping().filter(|_| has("bwrap") && has("debootstrap")) else {
        return;
    };
    let Some(worker) = World::stamping_unprivileged() else { return };
    make_and_build(&builder, include_str!("projects/debian.sh"));
    grade_attempts(&builder);
    builder.sh(&format!(
        "to={}; cp *.patch $to; $STILLFRAME key > $to/builder.pub
        for tag in t t.hidden; do $STILLFRAME pack $tag --oci $to/images:$tag --no-sync; done",
        worker.path("").display()
    ));
    worker.sh("$STILLFRAME trust add builder builder.pub
        for tag in t t.hidden; do $STILLFRAME unpack --oci images:$tag --tag $tag --no-sync; done");
    for name in names(&builder.path("attempts")) {
        check_verdict(&worker, &name, &format!("--patch {name}.patch"));
    }
    assert_eq!(
        worker.sh(
            "$STILLFRAME exec t work --no-sync -- sh -c 'id -un; dpkg-query -Wf \"\\${Status}\" bc'"
        ),
        "root\ninstall ok installed"
    );
}
