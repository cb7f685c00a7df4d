//! Task files that are large, or that expand to be.

use super::capped_line;
use crate::support::*;

fn capture(text: &str) -> Outcome {
    let world = World::under("/dev/shm".as_ref()).with_sample();
    world.write("t.yaml", text);
    capped_line(&world, "capture src --tasks t.yaml --task a --no-sync").briefly()
}

#[test]
fn size_depth_and_alias_expansion_are_refused_in_plain_words() {
    let nested = |first: &str| {
        let level = |n| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(10));
        format!("id: a\nl0: &l0 {first}\n{}", (1..12).map(level).collect::<String>())
    };
    let megabyte = "x".repeat(1 << 20);
    for (text, words) in [
        (nested("x"), "too much in them"),
        (nested(&megabyte), "bytes of text"),
        (format!("id: a\nx: &x {megabyte}\ny: [{}]", "*x,".repeat(1000)), "bytes of text"),
        (format!("id: a\nx: {}{}", "[".repeat(50_000), "]".repeat(50_000)), "64 levels"),
        (format!("id: a\nx:\n{}", "- ".repeat(100)), "64 levels"),
        (format!("id: a\n#{}", megabyte.repeat(16)), "over 16777216 bytes"),
    ] {
        capture(&text).fails(2, "invalid_task").saying(words);
    }
}

#[test]
fn no_message_or_warning_grows_with_what_it_quotes() {
    let long = "x".repeat(200_000);
    for text in [
        "id: @",
        "id: *@",
        "id: a\n? @\n: 1\n? @\n: 2",
        "id: a\nstillframe:\n  ? @\n  : 1",
        "id: a\nsandbox_copy: /@",
        "id: a\nsandbox_copy: {source: bin, symlinks: @}",
        "id: a\nsandbox_copy: {source: bin, digest: @}",
        "id: a\nsandbox_copy: {source: bin, exclude: '#@'}",
    ] {
        capture(&text.replace('@', &long)).fails(2, "invalid_task");
    }
    let warned = capture(&format!("id: a\n? sandbox_deps{long}\n: 1")).ok();
    assert!(warned["warnings"][0].as_str().unwrap().ends_with("\"sandbox_dependencies\"?"));
}
