//! A joined command's input and output, which its background processes must not keep.

use std::io::{Read, Write};

use super::*;

#[test]
fn the_pipes_close_with_the_command_and_later_output_is_dropped() {
    with_sandbox("", |world| {
        let later = "(read line < /tmp/go; head -c 1000000 /dev/zero; echo lost >&2; echo survived > /tmp/go) & echo now";
        sh(world, "t work", "mkfifo /tmp/go");
        assert_eq!(sh(world, "t work", later), "now\n");
        assert_eq!(sh(world, "t work", "echo > /tmp/go; cat /tmp/go"), "survived\n");

        world.sh(&format!("$STILLFRAME exec t work -- sh -ec '{later}' > log 2>&1"));
        assert_eq!(sh(world, "t work", "echo > /tmp/go; cat /tmp/go"), "survived\n");
        assert_eq!(world.read("log"), "now\n");
    });
}

#[test]
fn every_byte_arrives_in_order_and_on_its_own_stream() {
    let Some(world) = prepared(World::stamping()) else { return };
    start(&world, "t work");
    world.sh(r#"run() { $STILLFRAME exec t work -- "$@"; }
        head -c 5000000 /dev/urandom > data
        cat data | run cat | cmp - data; run cat < data > copy; cmp copy data
        run sh -c 'echo out; echo err >&2' > out 2> err; test "$(cat out)/$(cat err)" = out/err
        run sh -c 'for n in $(seq 500); do echo $n; echo $n >&2; done' 2>&1 | uniq | cmp - <(seq 500)
        run sh -c 'while echo; do :; done; yes' | head -1 || test $? = 141"#);
    let full = world.sh("$STILLFRAME exec t work -- echo lost 2>&1 > /dev/full || echo $?");
    assert!(full.contains("No space") && full.ends_with("125\n"), "{full}");
    world.run("stop work").ok();
}

#[test]
fn input_that_the_command_leaves_unread_stays_for_the_next() {
    let Some(world) = prepared(World::stamping()) else { return };
    start(&world, "t work");
    let script = "$STILLFRAME exec t work -- true; $STILLFRAME exec t work -- sh -c 'read line; echo got $line'; cat";
    assert_eq!(world.sh(&format!("seq 3 | {{ {script}; }}")), "got 1\n2\n3\n");
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    ours.write_all(b"1\n2\n").unwrap();
    ours.shutdown(std::net::Shutdown::Write).unwrap();
    let socket = std::os::fd::OwnedFd::from(theirs);
    assert_eq!(world.command("sh").args(["-ec", script]).stdin(socket).succeeds(), "got 1\n2\n");

    // A background process that has the input must not keep its writer waiting.
    world.sh("! yes | $STILLFRAME exec t work -- sh -c 'exec 3<&0; sleep 600 <&3 &'");
    world.run("stop work").ok();
}

#[test]
fn a_terminal_works_but_no_background_process_can_keep_it() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("script")) else { return };
    start(&world, "t work");
    let first = "test -t 0 && test -t 1 || exit 1; (: < /dev/tty) 2> /dev/null && exit 2
                 exec 3<&0; echo ready; read line; echo got $line; (cat <&3 > /tmp/stolen &)";
    let second = "trap 'exit 7' INT; sh -c 'echo waiting; exec sleep 60'; exit 3";
    let session =
        "$STILLFRAME exec t work -- sh -c \"$FIRST\"; echo outside; read line; echo kept $line
                   exec $STILLFRAME exec t work -- sh -c \"$SECOND\"";
    let mut terminal = world.command("script");
    terminal.envs([("FIRST", first), ("SECOND", second)]).args(["-qec", session, "/dev/null"]);
    let mut child = started(terminal);
    let mut screen = child.stdout.take().unwrap();
    let mut seen = String::new();
    for (typed, awaited) in [("one\n", "outside\r\n"), ("two\n", "waiting\r\n")] {
        child.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
        while !seen.ends_with(awaited) {
            let mut byte = [0];
            screen.read_exact(&mut byte).expect(&seen);
            seen.push(byte[0].into());
        }
    }
    child.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(7));
    assert_eq!(seen, "one\r\ngot one\r\noutside\r\ntwo\r\nkept two\r\nwaiting\r\n");
    assert_eq!(sh(&world, "t work", "cat /tmp/stolen"), "");
    world.run("stop work").ok();
}
