//! Contracts that never end.

use crate::support::*;

const HEAD: &str = r#"{"format":"stillframe-contract/1","#;
const ROW: &str = r#"{"path":"a&","kind":"directory","mode":"0755"},"#;

#[test]
fn an_endless_contract_is_refused_at_its_first_fault() {
    let world = World::new();
    for (input, code, words) in [
        ("cat /dev/zero".to_owned(), "invalid_contract", "expected `{`"),
        (r#"echo -n '{"'; yes | tr -d '\n'"#.to_owned(), "invalid_contract", "4194304 bytes"),
        (format!(r#"echo '{HEAD}"exclude":['; yes '"a",'"#), "invalid_contract", "4194304 bytes"),
        (format!(r#"echo '{HEAD}"created":['; yes '{ROW}'"#), "invalid_contract", "listed twice"),
        (
            format!(r#"echo '{HEAD}"created":['; seq inf | sed 's/.*/{ROW}/'"#),
            "entry_limit",
            "over 2000 rows",
        ),
    ] {
        let script = format!(
            "ulimit -d 131072 -t 30; ({input}) |
             $STILLFRAME --json run src --contract - --max-entries 1000 -- touch ran"
        );
        let status = if code == "entry_limit" { 4 } else { 2 };
        let outcome = world.command("bash").args(["-c", &script]).outcome();
        outcome.briefly().fails(status, code).saying(words);
    }
    world.assert_nothing_at("src/ran");
}
