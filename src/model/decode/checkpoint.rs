//! Reads the `checkpoint` of a manifest.

use serde::Deserialize;

use super::tally::List;
use super::{Reader, row};
use crate::base::json::Stream;
use crate::base::{RelPath, Result, Timestamp};
use crate::model::AttemptState;

#[derive(Deserialize)]
struct Mode(#[serde(deserialize_with = "row::mode")] Option<u32>);

#[derive(Deserialize)]
struct Nanos(#[serde(deserialize_with = "row::mtime")] Option<Timestamp>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Time {
    path: RelPath,
    mtime_ns: Nanos,
}

impl Reader<'_> {
    pub(super) fn checkpoint(&mut self, json: &mut Stream) -> Result<AttemptState> {
        let mut base = None;
        let mut twin = None;
        let mut checkout_time = None;
        let mut top_mode = None;
        let mut absent = None;
        let mut times = None;
        let keys = ["base", "twin", "checkout_time_ns", "top_mode", "absent", "times"];
        json.object(&keys, |json, key| {
            match key {
                "base" => base = Some(json.value()?),
                "twin" => twin = Some(json.value()?),
                "checkout_time_ns" => Nanos(checkout_time) = json.value()?,
                "top_mode" => Mode(top_mode) = json.value()?,
                "absent" => absent = Some(self.paths(json, List::Absent)?),
                _ => times = Some(self.times(json)?),
            }
            Ok(())
        })?;
        Ok(AttemptState {
            base: json.required(base, "base")?,
            twin,
            checkout_time: json.required(checkout_time, "checkout_time_ns")?,
            top_mode: json.required(top_mode, "top_mode")?,
            absent: json.required(absent, "absent")?,
            times: json.required(times, "times")?,
        })
    }

    fn times(&mut self, json: &mut Stream) -> Result<Vec<(RelPath, Timestamp)>> {
        let mut times = Vec::<(RelPath, Timestamp)>::new();
        json.list(|json| {
            let Time { path, mtime_ns: Nanos(time) } = json.value()?;
            if times.last().is_some_and(|(previous, _)| *previous >= path) {
                return Err(json.error(format!("{path} is repeated or out of order in its times")));
            }
            self.tally.add_path(List::Times, &path)?;
            json.credit(path.as_bytes().len());
            self.push(&mut times, (path, json.required(time, "mtime_ns")?));
            Ok(())
        })?;
        Ok(times)
    }
}
