//! Reads the `grading` of a twin. Its lists can be as long as a large test suite.

use super::Reader;
use super::tally::List;
use crate::base::Result;
use crate::base::json::Stream;
use crate::model::{Grading, RequiredTest};

impl Reader<'_> {
    pub(super) fn grading(&mut self, json: &mut Stream) -> Result<Grading> {
        let mut task = None;
        let mut test = None;
        let mut proven = None;
        let mut empty = None;
        let mut protect = None;
        let mut generated = None;
        let mut required = None;
        let keys = ["task", "test", "proven", "empty", "protect", "generated", "required"];
        json.object(&keys, |json, key| {
            match key {
                "task" => task = Some(json.value()?),
                "test" => test = Some(json.value()?),
                "proven" => proven = Some(json.value()?),
                "empty" => empty = Some(json.value()?),
                "protect" => protect = Some(self.patterns(json)?),
                "generated" => generated = Some(self.paths(json, List::Generated)?),
                _ => required = Some(self.required_tests(json)?),
            }
            Ok(())
        })?;
        Ok(Grading {
            task: json.required(task, "task")?,
            test: json.required(test, "test")?,
            proven: json.required(proven, "proven")?,
            empty: json.required(empty, "empty")?,
            protect: json.required(protect, "protect")?,
            generated: json.required(generated, "generated")?,
            required: json.required(required, "required")?,
        })
    }

    fn required_tests(&mut self, json: &mut Stream) -> Result<Vec<RequiredTest>> {
        let mut tests = Vec::<RequiredTest>::new();
        json.list(|json| {
            let test: RequiredTest = json.value()?;
            if tests.last().is_some_and(|previous| previous.id >= test.id) {
                return Err(json.error("a required test is repeated or out of order"));
            }
            self.tally.count(List::Required)?;
            json.credit(test.id.len());
            self.push(&mut tests, test);
            Ok(())
        })?;
        Ok(tests)
    }
}
