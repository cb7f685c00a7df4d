//! Sixteen processes in one store, some of them killed.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

const SOURCES: usize = 4;

#[test]
fn rivals_and_kills_leave_only_snapshots_that_verify() {
    let world = World::new();
    for source in 0..SOURCES {
        (0..30).for_each(|n| _ = world.write(format!("src/{source}/{}/{n}", n % 5), [n; 500]));
        world.write(format!("src/{source}/own"), source.to_string());
    }
    let capture = |source| world.run(&format!("capture src/{source} --no-times --no-sync")).ok();
    let ids: Vec<_> = (0..SOURCES).map(|source| capture(source)["id"].take()).collect();
    let killed: usize = thread::scope(|scope| {
        let (world, ids) = (&world, &ids);
        let rivals: Vec<_> =
            (0..16).map(|seed| scope.spawn(move || rival(world, ids, seed))).collect();
        rivals.into_iter().map(|rival| rival.join().unwrap()).sum()
    });
    assert!(killed > 0);

    for stored in world.run("list").ok()["snapshots"].as_array().unwrap() {
        world.run_args(["verify", stored["id"].as_str().unwrap()]).ok();
    }
    for (source, id) in ids.iter().enumerate() {
        assert_eq!(capture(source)["id"], *id);
        world.run_args(["verify", id.as_str().unwrap()]).ok();
    }
    world.run("gc --keep 0").ok();
    assert_eq!(names(&world.path(super::STORE).join("snapshots")), [""; 0]);
}

/// Gives the number of its commands that died by a kill.
fn rival(world: &World, ids: &[Value], seed: u64) -> usize {
    let (mut random, mut killed, mut usual) = (Rng::with_seed(seed), 0, None);
    for turn in 0..10 {
        let (source, run) = (random.usize(..SOURCES), format!("runs/{seed}/{turn}"));
        let line = match random.u8(..4) {
            0 => format!("gc --keep {}", random.u8(..3)),
            1 => format!("materialize {} {run}", ids[source].as_str().unwrap()),
            _ => format!("capture src/{source} --no-times --no-sync"),
        };
        let mut command = world.stillframe(line.split(' ').chain(["--json"]));
        let (start, mut child) = (Instant::now(), command.stdout(Stdio::piped()).spawn().unwrap());
        if let Some(usual) = usual.filter(|_| random.u8(..3) == 0) {
            // No moment is aimed at: any must do.
            thread::sleep(Duration::mul_f32(usual, random.f32()));
            child.kill().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        if output.status.signal() == Some(9) {
            killed += 1;
        } else {
            usual = Some(start.elapsed());
            let outcome = Outcome::from(output);
            let lost_to_gc = line.starts_with("materialize")
                && ["not_found", "in_use"]
                    .iter()
                    .any(|code| outcome.json["error"]["code"] == *code);
            assert!(outcome.status == Some(0) || lost_to_gc, "seed {seed}: {line}: {outcome:?}");
        }
        if world.path(&run).exists() {
            assert_eq!(world.sh(&format!("diff -r {run} src/{source}")), "");
        }
    }
    killed
}
