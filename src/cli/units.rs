//! Sizes and durations, as people type and read them.

use std::time::Duration;

use stillframe::Totals;

/// Over 500 years, and still safe to add to a clock.
const LONGEST: Duration = Duration::from_nanos(u64::MAX);

/// A number, perhaps with a fraction, times the factor of the unit after it.
fn scaled(text: &str, factor_of: impl Fn(&str) -> Option<u128>) -> Option<u128> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    Some(
        digits.checked_mul(factor_of(unit.trim_start())?)?
            / 10u128.checked_pow(fraction.len() as u32)?,
    )
}

/// As in coreutils: `K` and `KiB` are 1024, and `KB` is 1000.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let factor = |unit: &str| {
        if matches!(unit, "" | "b") {
            return Some(1);
        }
        let (letter, rest) = unit.split_at_checked(1)?;
        let base: u128 = match rest {
            "" | "i" | "ib" => 1024,
            "b" => 1000,
            _ => return None,
        };
        Some(base.pow("kmgtp".find(letter)? as u32 + 1))
    };
    scaled(text, factor)
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or("expected a size such as 2GiB, 500MB or 1024")
}

/// The unit is required, since `--older-than 7` in seconds would empty a store.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok();
    duration
        .filter(|duration| *duration <= LONGEST)
        .ok_or("expected a duration with its unit, such as 500ms, 30s, 2m or 7d")
}

pub fn bytes(count: u64) -> String {
    indicatif::BinaryBytes(count).to_string()
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Such as `2 files, 1 directory, 23 B`.
pub fn totals(totals: &Totals) -> String {
    let mut parts = vec![counted(totals.files, "file", "files")];
    parts.extend(
        (totals.directories > 0).then(|| counted(totals.directories, "directory", "directories")),
    );
    parts.extend((totals.symlinks > 0).then(|| counted(totals.symlinks, "link", "links")));
    parts.push(bytes(totals.bytes));
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        let cases = [
            ("2GiB", 2 << 30),
            ("2G", 2 << 30),
            ("500 mb", 500_000_000),
            ("1024", 1024),
            ("1.5k", 1536),
        ];
        for (text, expected) in cases {
            assert_eq!(size(text), Ok(expected), "{text}");
        }
        for bad in ["", "G", "-1", "1x", "1.2.3", "1é", "99999999999P", "1,5G"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn durations() {
        for (text, millis) in [
            ("500ms", 500),
            ("30s", 30_000),
            ("2m", 120_000),
            ("7d", 604_800_000),
            ("0.25s", 250),
            ("0", 0),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for bad in ["", "7", "s", "-1s", "1x", "999999999999d"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
