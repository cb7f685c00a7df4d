//! JUnit XML, as test runners really write it. The code under test may have written it too.
//!
//! Runners disagree on the root element and on how suites nest, and some write control
//! characters that XML forbids. So only the `testcase` elements are looked at.

use std::collections::BTreeMap;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde::Serialize;

use crate::base::text;

const MAX_IDS: usize = 1_000_000;
/// A longer id is cut here. Some runners put a test's whole input in its name.
const MAX_ID_BYTES: usize = 64 << 10;

/// What became of one test, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TestOutcome {
    /// It passed, or failed as it was expected to.
    Passed,
    /// The runner did not run it.
    Skipped,
    /// It failed, or could not be set up or torn down.
    Failed,
    /// The report does not have it, or has fewer cases of that id than the proof had.
    Missing,
}

/// All the cases that have one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cases {
    pub(crate) worst: TestOutcome,
    pub(crate) count: u32,
}

/// The tests of one or more files, by their ids, which are `classname::name`.
#[derive(Debug, Default)]
pub(crate) struct Report(pub(crate) BTreeMap<String, Cases>);

struct OpenCase {
    /// pytest leaves a case without a name when it is interrupted.
    id: Option<String>,
    outcome: TestOutcome,
    depth: usize,
}

impl Report {
    /// The outcome of a test that must have at least `passes` cases.
    pub(crate) fn outcome(&self, id: &str, passes: u32) -> TestOutcome {
        match self.0.get(id) {
            Some(cases) if cases.worst != TestOutcome::Passed || cases.count >= passes => {
                cases.worst
            }
            _ => TestOutcome::Missing,
        }
    }

    /// Adds the tests of one file, or says why it is no report.
    pub(crate) fn add(&mut self, bytes: &[u8]) -> Result<(), String> {
        // A test's output may be in any encoding, and says nothing of its outcome.
        let (xml, ..) = encoding_rs::UTF_8.decode(bytes);
        let mut reader = Reader::from_str(&xml);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        self.add_events(&mut reader).map_err(|problem| {
            let read = usize::try_from(reader.buffer_position()).unwrap_or(usize::MAX);
            let line = 1 + xml.bytes().take(read).filter(|&byte| byte == b'\n').count();
            format!("{}, at line {line}", text::one_line(problem.as_bytes()))
        })
    }

    fn add_events(&mut self, reader: &mut Reader<&[u8]>) -> Result<(), String> {
        let mut depth = 0;
        let mut has_suite = false;
        let mut open: Option<OpenCase> = None;
        loop {
            match reader.read_event().map_err(|cause| cause.to_string())? {
                Event::Start(element) => {
                    depth += 1;
                    match (element.local_name().into_inner(), &mut open) {
                        ("testsuite" | "testsuites", _) => has_suite = true,
                        ("testcase", None) => open = Some(open_case(&element, depth)?),
                        ("testcase", Some(_)) => return Err("a case is inside another".to_owned()),
                        // Surefire's `flakyFailure` is a failed try before a pass, and is not among these.
                        ("failure" | "error", Some(case)) => case.outcome = TestOutcome::Failed,
                        ("skipped", Some(case))
                            if attribute(&element, "type")? != "pytest.xfail" =>
                        {
                            case.outcome = case.outcome.max(TestOutcome::Skipped);
                        }
                        _ => {}
                    }
                }
                Event::End(_) => {
                    open.take_if(|case| case.depth == depth)
                        .map_or(Ok(()), |case| self.close(case))?;
                    depth -= 1;
                }
                Event::DocType(_) => return Err("it has a DTD".to_owned()),
                Event::Eof if depth > 0 => return Err("it is cut short".to_owned()),
                Event::Eof if !has_suite => return Err("it has no testsuite element".to_owned()),
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }

    fn close(&mut self, case: OpenCase) -> Result<(), String> {
        let Some(id) = case.id else { return Ok(()) };
        let cases = self.0.entry(id).or_insert(Cases { worst: case.outcome, count: 0 });
        cases.worst = cases.worst.max(case.outcome);
        cases.count = cases.count.saturating_add(1);
        if self.0.len() > MAX_IDS { Err(format!("it has over {MAX_IDS} tests")) } else { Ok(()) }
    }
}

fn open_case(element: &BytesStart, depth: usize) -> Result<OpenCase, String> {
    let name = attribute(element, "name")?;
    let mut id = format!("{}::{name}", attribute(element, "classname")?);
    while id.len() > MAX_ID_BYTES {
        id.pop();
    }
    // GoogleTest and CTest say this in an attribute.
    let outcome = match &*attribute(element, "status")? {
        "notrun" | "disabled" | "skipped" => TestOutcome::Skipped,
        "fail" | "failed" => TestOutcome::Failed,
        _ => TestOutcome::Passed,
    };
    Ok(OpenCase { id: Some(id).filter(|_| !name.is_empty()), outcome, depth })
}

/// A missing attribute reads as empty.
fn attribute(element: &BytesStart, name: &str) -> Result<String, String> {
    let Some(found) = element.try_get_attribute(name).map_err(|cause| cause.to_string())? else {
        return Ok(String::new());
    };
    // Surefire writes `&#0;` for a NUL, which no XML parser takes. An id only has to be stable.
    Ok(found
        .normalized_value(XmlVersion::Implicit1_0)
        .unwrap_or_else(|_| found.value.clone())
        .into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<String>, String> {
        let mut report = Report::default();
        report.add(bytes)?;
        Ok(report
            .0
            .iter()
            .map(|(id, cases)| format!("{id} {:?} {}", cases.worst, cases.count))
            .collect())
    }

    /// Each file is what that runner wrote for a project with one test of each kind.
    fn of(runner: &str) -> Vec<String> {
        read(
            &std::fs::read(format!(
                "{}/manifests/reports/{runner}.xml",
                env!("CARGO_MANIFEST_DIR")
            ))
            .unwrap(),
        )
        .unwrap()
    }

    #[test]
    fn pytest_repeats_cases_and_leaves_a_nameless_one() {
        let expected = [
            "each[a<b] Passed 1",
            "each[x::y] Passed 1",
            "expected Passed 1",
            "fails_twice Failed 2",
            "passes Passed 1",
            "rerun Failed 3",
            "skipped Skipped 1",
            "teardown Failed 1",
        ];
        assert_eq!(of("pytest"), expected.map(|rest| format!("test_calc::test_{rest}")));
    }

    #[test]
    fn jest_writes_control_characters() {
        let expected = [
            ("a \"quoted\" <name> é", "Passed 1"),
            ("fails", "Failed 1"),
            ("later", "Passed 1"),
            ("passes", "Passed 1"),
            ("skipped", "Skipped 1"),
            ("twice", "Failed 2"),
        ];
        assert_eq!(
            of("jest"),
            expected.map(|(name, rest)| format!("calc {name}::calc {name} {rest}"))
        );
    }

    #[test]
    fn vitest_repeats_ids() {
        let expected = [
            "a \"quoted\" <name> é Passed 1",
            "fails Failed 1",
            "later Skipped 1",
            "passes Passed 1",
            "skipped Skipped 1",
            "twice Failed 2",
        ];
        let found = of("vitest");
        assert_eq!(found[0], "broken.test.js::broken.test.js Failed 1");
        assert_eq!(found[1..], expected.map(|rest| format!("calc.test.js::calc > {rest}")));
    }

    #[test]
    fn a_pass_after_a_retry_counts_in_nextest_and_surefire() {
        let expected = ["fails Failed 1", "passes Passed 1", "retried Passed 1"];
        assert_eq!(of("nextest"), expected.map(|rest| format!("calc::tests::{rest}")));
        let expected = [
            "fails Failed 1",
            "passes Passed 1",
            "retried Passed 1",
            "skipped Skipped 1",
            "throwsUp Failed 1",
        ];
        assert_eq!(of("surefire"), expected.map(|rest| format!("CalcTest::{rest}")));
    }

    #[test]
    fn gotestsum_invents_a_case_for_a_package_that_fails() {
        let expected = [
            "::TestMain Failed 1",
            "calc::TestFails Failed 1",
            "calc::TestPasses Passed 1",
            "calc::TestPasses/sub Passed 1",
            "calc::TestSkipped Skipped 1",
        ];
        assert_eq!(of("gotestsum"), expected);
    }

    #[test]
    fn a_skip_hides_no_failure_and_output_holds_no_case() {
        for inside in [
            "<failure/><skipped/>",
            "<skipped/><error/>",
            "<skipped type='pytest.xfail'/><failure/>",
        ] {
            let xml = format!(
                r#"<testsuite><testcase name="a">{inside}<system-out><![CDATA[<testcase name="b"/>]]></system-out></testcase></testsuite>"#
            );
            assert_eq!(read(xml.as_bytes()).unwrap(), ["::a Failed 1"]);
        }
    }

    #[test]
    fn a_repeated_id_needs_as_many_passes_as_before() {
        let mut report = Report::default();
        report.add(br#"<testsuite><testcase name="a"/><testcase name="a"/></testsuite>"#).unwrap();
        assert_eq!(
            [2, 3].map(|passes| report.outcome("::a", passes)),
            [TestOutcome::Passed, TestOutcome::Missing]
        );
    }

    #[test]
    fn what_is_no_report_says_why() {
        for (xml, problem) in [
            ("", "no testsuite"),
            ("<html></html>", "no testsuite"),
            ("<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite/>", "DTD"),
            ("<testsuite>\n<testcase name='a'/>", "cut short, at line 2"),
            ("<testsuite></testcase>", "ill-formed"),
            (
                "<testsuite><testcase name='a'><testcase name='b'/></testcase></testsuite>",
                "inside another",
            ),
        ] {
            let found = read(xml.as_bytes()).unwrap_err();
            assert!(found.contains(problem), "{found}");
        }
    }
}
