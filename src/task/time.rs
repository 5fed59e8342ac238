//! Points and lengths of time, stored in forms that a person can read.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use crate::error::{Error, excerpt};

/// Milliseconds of wall-clock time since 1970, written as RFC 3339 in UTC.
/// It is only for display: timers run on the monotonic clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Timestamp(u64);

impl Timestamp {
    /// The last instant that RFC 3339 can express.
    const LAST_MILLIS: u64 = 253_402_300_799_999;

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn from_millis(millis: u64) -> Self {
        Self(millis.min(Self::LAST_MILLIS))
    }

    pub fn millis(self) -> u64 {
        self.0
    }

    pub fn minus(self, earlier: Duration) -> Self {
        Self(self.0.saturating_sub(earlier.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub fn plus(self, later: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(later.as_millis() as u64))
    }

    /// Zero if the clock was set back in between.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::from_millis(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}

impl TryFrom<String> for Timestamp {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self::from)
    }
}

impl From<Timestamp> for String {
    fn from(time: Timestamp) -> Self {
        time.to_string()
    }
}

/// A length of time. Reads `1m30s` or a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(Duration);

impl Span {
    /// Ten years: far enough for any timer, and too near to overflow a clock.
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

    pub const fn from_secs(secs: u64) -> Self {
        Self(Duration::from_secs(secs))
    }

    /// `None` unless `secs` is finite and not negative.
    pub fn from_secs_f64(secs: f64) -> Option<Self> {
        Duration::try_from_secs_f64(secs).ok().map(Self::from)
    }

    pub fn duration(self) -> Duration {
        self.0
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        let micros = duration.min(Self::LONGEST).as_micros() as u64;
        Self(Duration::from_millis((micros + 500) / 1000))
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let span = match text.trim().parse() {
            Ok(secs) => Self::from_secs_f64(secs),
            Err(_) => humantime::parse_duration(text.trim()).ok().map(Self::from),
        };
        span.ok_or_else(|| {
            Error::invalid(format!(
                "{:?} is not a duration; write it as \"1m30s\", \"500ms\" or a number of seconds",
                excerpt(text, 40)
            ))
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl TryFrom<String> for Span {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_times() {
        crate::fuzz::fuzz_text(&["1m 30s", "0.5", "1e30", "2026-01-01T00:00:00.5Z"], |text| {
            if let Ok(span) = text.parse::<Span>() {
                assert_eq!(span.to_string().parse(), Ok(span));
            }
            if let Ok(time) = Timestamp::try_from(text.to_owned()) {
                assert_eq!(time.to_string().try_into(), Ok(time));
            }
        });
    }
}
