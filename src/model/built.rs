//! What `build` adds to a manifest: a task's sandbox, and in its twin, how it is graded.
//!
//! The order of the fields in each type is the order of the canonical bytes.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Id, Pattern};
use crate::base::{RelPath, json};

/// The sandbox that a built task brings with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskSandbox {
    /// The snapshot that commands get as their home.
    #[serde(default, deserialize_with = "json::present", skip_serializing_if = "Option::is_none")]
    pub(crate) home: Option<Id>,
    /// The snapshot that they get in place of the host's directories.
    #[serde(default, deserialize_with = "json::present", skip_serializing_if = "Option::is_none")]
    pub(crate) system: Option<Id>,
    /// Whether commands were run to set the task up. Their outputs are then newer than
    /// the checked-out files.
    pub(crate) setup: bool,
    /// `{workdir}` in a value is filled in for each command.
    pub(crate) env: BTreeMap<String, String>,
}

impl TaskSandbox {
    /// Starts the second line of the canonical bytes.
    pub(super) const KEY: &[u8] = b"\n\"sandbox\":";

    /// The other snapshots without which no command can run.
    pub(crate) fn needs(&self) -> impl Iterator<Item = Id> + use<> {
        self.system.into_iter().chain(self.home)
    }

    /// Reads the sandbox from a manifest's canonical bytes, and nothing that follows it.
    pub(crate) fn in_head(mut manifest: impl BufRead) -> std::io::Result<Option<Self>> {
        manifest.skip_until(b'\n')?;
        let mut key = Vec::new();
        manifest.read_until(b':', &mut key)?;
        if key != Self::KEY[1..] {
            return Ok(None);
        }
        Ok(Some(Self::deserialize(&mut serde_json::Deserializer::from_reader(manifest))?))
    }

    /// The kernel takes each variable as `NAME=VALUE`, ended by a NUL.
    pub(crate) fn is_variable(name: &str, value: &str) -> bool {
        !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
    }
}

/// All that `grade` needs beside the task and the hidden files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Grading {
    /// The snapshot that this twin belongs to.
    pub(crate) task: Id,
    pub(crate) test: Test,
    /// Whether a solution has passed the test.
    pub(crate) proven: bool,
    /// Each way in which the empty patch ended in the proof.
    pub(crate) empty: Vec<TestEnding>,
    /// The patterns for the paths that a patch may not change.
    pub(crate) protect: Vec<Pattern>,
    /// What `setup` added outside the mounts, in order.
    pub(crate) generated: Vec<RelPath>,
    /// In the order of their ids.
    pub(crate) required: Vec<RequiredTest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Test {
    /// A shell command.
    pub(crate) run: String,
    /// A glob of JUnit XML files. Without one, the exit status decides.
    #[serde(default, deserialize_with = "json::present", skip_serializing_if = "Option::is_none")]
    pub(crate) report: Option<RelPath>,
    pub(crate) timeout_ms: u64,
    pub(crate) network: bool,
}

impl Test {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }
}

/// How one run of the test command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestEnding {
    /// `None` if its time ran out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub(crate) status: Option<u8>,
    /// Whether it left a report that can be read.
    pub(crate) report: bool,
}

impl TestEnding {
    /// Such as `exited 2 and left no report`.
    pub(crate) fn describe(self, wants_report: bool) -> String {
        let how = self.status.map_or("timed out".to_owned(), |status| format!("exited {status}"));
        if wants_report && !self.report { format!("{how} and left no report") } else { how }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RequiredTest {
    pub(crate) id: String,
    /// How many cases with this id must pass. Some runners give several tests one id.
    pub(crate) passes: u32,
    /// Whether the empty patch passed it too.
    pub(crate) passes_empty: bool,
}

impl Grading {
    /// Refuses a twin under which any patch would count as a fix.
    pub(super) fn validate(&self) -> Result<(), String> {
        if self.test.report.is_some() == self.required.is_empty() {
            return Err("it must have required tests if it has a report, and only then".to_owned());
        } else if self.required.iter().any(|test| test.passes == 0) {
            return Err("a required test needs no pass".to_owned());
        }
        Ok(())
    }
}
