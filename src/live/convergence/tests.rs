//! The steps of convergence, as a table.

use super::*;
use crate::base::Code;

const NO_WAIT: Goal = Goal { wait: Duration::ZERO, gap: None, pauses: false };
const WAIT: Goal = Goal { wait: Duration::from_secs(10), ..NO_WAIT };
const PAUSE: Goal = Goal { pauses: true, ..NO_WAIT };
const REST: Goal = Goal { gap: Some(Duration::from_millis(500)), ..NO_WAIT };

/// Reads an outcome such as `changed a` or `late missing b`. Returns the time taken too.
fn outcome(text: &str) -> (Outcome, Duration) {
    let (text, elapsed) = match text.strip_prefix("late ") {
        Some(rest) => (rest, Duration::from_secs(11)),
        None => (text, Duration::ZERO),
    };
    let (what, path) = text.split_once(' ').unwrap_or((text, "."));
    let path = RelPath::exact(path.as_bytes()).unwrap();
    let mut report = Report::default();
    let refused = |refusal, stands| vec![Refused { path: path.clone(), refusal, stands }];
    match what {
        "blocked" => return (Outcome::Blocked(Error::new(Code::GitBusy, "")), elapsed),
        "dirty" => return (Outcome::Dirty(vec![path]), elapsed),
        "clean" => {}
        "reread" => report.evidence = Evidence::Reread,
        "writeback" => report.evidence = Evidence::Writeback,
        "copied" => report.unconfirmed = true,
        "open" => (report.unconfirmed, report.busy) = (true, vec![path]),
        "changed" => report.disturbances.push(Disturbance::new(&path, Cause::Changed)),
        "relinked" => report.doubts.push(Disturbance::new(&path, Cause::Relinked)),
        "stamps" => report.doubts.push(Disturbance::new(&path, Cause::DirectoryStamps)),
        "missing" => report.refused = refused(Refusal::Missing, false),
        "special" => report.refused = refused(Refusal::Special, false),
        "escapes" => report.refused = refused(Refusal::EscapingLink, false),
        "stands" => report.refused = refused(Refusal::Special, true),
        other => panic!("{other} is no outcome"),
    }
    (Outcome::Passed(report), elapsed)
}

/// Words for a step, such as `busy paused` or `confirmed Stamps`.
fn describe(step: Step, next: Round) -> String {
    let delay = match step {
        Step::Confirmed(evidence) => return format!("confirmed {evidence:?}"),
        Step::Fail(Failure::Blocked(_)) => return "fail blocked".to_owned(),
        Step::Fail(Failure::Dirty(_)) => return "fail dirty".to_owned(),
        Step::Fail(Failure::Refused(_)) => return "fail refused".to_owned(),
        Step::Fail(Failure::Busy(found)) => {
            let paths: Vec<_> = found.iter().map(|found| found.path.to_string()).collect();
            return format!("fail busy {}", paths.join(" ").replace('"', ""));
        }
        Step::Retry(Delay::None) => "",
        Step::Retry(Delay::Gap(_)) => "gap, ",
        Step::Retry(Delay::Backoff(_)) => "sleep, ",
    };
    let coverage = match next.coverage {
        Coverage::Whole => "whole",
        Coverage::Busy(_) => "busy",
        Coverage::Quiet(_) => "quiet",
    };
    let reading = match next.reading {
        Reading::UnderPause => " paused",
        Reading::Nothing => " dry",
        _ => "",
    };
    let watching = if next.watching == Watching::Everything { " watched" } else { "" };
    format!("{delay}{coverage}{reading}{watching}")
}

/// Each row is `outcome -> step`, and may start with a count such as `3x`.
#[track_caller]
fn check(goal: Goal, rows: &[&str]) {
    let mut convergence = Convergence::new(goal);
    for row in rows {
        let counted = row.split_once("x ").and_then(|(n, rest)| Some((n.parse().ok()?, rest)));
        let (count, row) = counted.unwrap_or((1, *row));
        let (given, expected) = row.split_once(" -> ").unwrap();
        for _ in 0..count {
            let (outcome, elapsed) = outcome(given);
            let step = convergence.step(outcome, elapsed);
            assert_eq!(describe(step, convergence.round()), expected, "at {row:?} of {rows:#?}");
        }
    }
}

#[test]
fn only_a_pass_that_finds_nothing_confirms() {
    check(NO_WAIT, &["clean -> confirmed Stamps"]);
    check(NO_WAIT, &["copied -> whole", "copied -> whole", "writeback -> confirmed Writeback"]);
    check(NO_WAIT, &["copied -> whole", "changed a -> fail busy a"]);
    check(WAIT, &["copied -> whole", "late clean -> confirmed Stamps"]);
    check(WAIT, &["copied -> whole", "late changed a -> fail busy a"]);
}

#[test]
fn busy_entries_are_confirmed_first_and_the_rest_after() {
    let start = ["copied -> whole", "changed a -> sleep, busy", "changed a -> busy"];
    let then = |rest: &[&str]| check(WAIT, &[&start, rest].concat());
    then(&["clean -> quiet", "clean -> confirmed Stamps"]);
    then(&["reread -> quiet", "writeback -> confirmed Reread"]);
    // Whatever the second half finds, the first half is made again.
    then(&["clean -> quiet", "copied -> busy", "clean -> quiet"]);
    then(&["clean -> quiet", "changed b -> sleep, busy"]);
    then(&["clean -> quiet", "stamps d -> busy"]);
    then(&["clean -> quiet", "blocked -> sleep, busy"]);
    then(&["clean -> quiet", "dirty b -> sleep, busy"]);
    then(&["changed a -> sleep, busy", "changed c -> busy", "late changed b -> fail busy a b"]);
}

#[test]
fn a_refusal_gets_a_second_look_that_reads_nothing() {
    check(NO_WAIT, &["special a -> whole dry", "stands a -> fail refused"]);
    check(NO_WAIT, &["missing a -> whole dry", "copied -> whole", "clean -> confirmed Stamps"]);
    check(NO_WAIT, &["escapes l -> whole dry", "escapes l -> fail refused"]);
    check(WAIT, &["9x special a -> sleep, whole dry", "special a -> fail refused"]);
    check(WAIT, &["20x missing a -> sleep, whole dry"]);
}

#[test]
fn git_is_waited_for_but_an_edit_is_not() {
    check(NO_WAIT, &["blocked -> fail blocked"]);
    check(NO_WAIT, &["dirty a -> fail dirty"]);
    check(WAIT, &["3x blocked -> sleep, whole", "late blocked -> fail blocked"]);
    check(WAIT, &["dirty a -> sleep, whole", "dirty b -> sleep, whole", "dirty b -> fail dirty"]);
}

#[test]
fn doubts_widen_the_watch_and_then_count_as_changes() {
    check(NO_WAIT, &["stamps d -> whole", "clean -> confirmed Stamps"]);
    check(NO_WAIT, &["relinked a -> whole", "clean -> confirmed Reread"]);
    let rows =
        ["relinked a -> whole", "5x relinked b -> whole watched", "relinked c -> fail busy c"];
    check(NO_WAIT, &rows);
}

#[test]
fn with_a_pause_nothing_is_confirmed_while_the_writers_run() {
    check(PAUSE, &["clean -> whole paused", "clean -> confirmed Stamps"]);
    check(PAUSE, &["copied -> whole", "clean -> whole paused"]);
    let start = ["open db -> whole", "changed log -> busy paused"];
    let then = |goal, rest: &[&str]| check(goal, &[&start, rest].concat());
    let end = ["changed db -> busy paused", "reread -> quiet paused", "clean -> confirmed Reread"];
    then(PAUSE, &end);
    then(PAUSE, &["clean -> quiet paused", "blocked -> fail blocked"]);
    then(PAUSE, &["5x changed a -> busy paused", "changed a -> fail busy a"]);
    // Another writer is waited for with the paused ones running.
    let waiting = Goal { pauses: true, ..WAIT };
    then(waiting, &["5x changed a -> busy paused", "changed a -> sleep, busy paused"]);
}

#[test]
fn a_rest_is_of_the_whole_tree_for_a_whole_gap() {
    check(REST, &["open a -> gap, whole", "clean -> confirmed Stamps"]);
    check(REST, &["changed a -> gap, whole", "changed a -> fail busy a"]);
    check(
        Goal { wait: WAIT.wait, ..REST },
        &["copied -> gap, whole", "3x changed a -> gap, whole"],
    );
    check(
        Goal { pauses: true, ..REST },
        &["copied -> gap, whole paused", "changed a -> fail busy a"],
    );
}
