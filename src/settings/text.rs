//! Settings as text, in Redis's spelling and units.

use super::{ConfigError, INT_MAX, Kind, Policy, Setting, UNLIMITED};

const UNITS: [(&str, u64); 8] = [
    ("", 1),
    ("b", 1),
    ("k", 1_000),
    ("kb", 1 << 10),
    ("m", 1_000_000),
    ("mb", 1 << 20),
    ("g", 1_000_000_000),
    ("gb", 1 << 30),
];

/// How much of a bad value an error repeats.
const QUOTED_CHARS: usize = 64;

impl Setting {
    pub(crate) fn named(name: &str) -> Result<Self, ConfigError> {
        if name.eq_ignore_ascii_case("slave-ignore-maxmemory") {
            return Ok(Self::ReplicaIgnoresLimit);
        }
        Self::ALL.iter().copied().find(|setting| setting.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|setting| setting.name()).collect();
            ConfigError::new(name, format!("unknown setting; the settings are {}", names.join(", ")))
        })
    }

    pub(crate) fn parse(self, text: &str) -> Result<u64, ConfigError> {
        let zero_is_unlimited = |value| if value == 0 { UNLIMITED } else { value };
        let value = match self.kind() {
            Kind::Policy => return text.parse().map(Policy::code),
            Kind::Size => parse_size(text).map(zero_is_unlimited),
            Kind::Bytes => parse_size(text),
            Kind::Limit => text.parse().ok().map(zero_is_unlimited),
            Kind::Range(low, high) => text.parse().ok().filter(|value| (low..=high).contains(value)),
            Kind::Clamped(low, high) => {
                text.parse().ok().filter(|&value: &u64| value <= INT_MAX).map(|value| value.clamp(low, high))
            }
            Kind::Either(words) => words.iter().position(|word| word.eq_ignore_ascii_case(text)).map(|on| on as u64),
        };
        value.ok_or_else(|| self.refuse(text, &self.accepted()))
    }

    /// Checks a value that was given as a number.
    pub(crate) fn check(self, value: u64) -> Result<u64, ConfigError> {
        match self.kind() {
            Kind::Range(..) => self.parse(&value.to_string()),
            _ => Ok(value),
        }
    }

    pub(crate) fn format(self, value: u64) -> String {
        match self.kind() {
            Kind::Policy => Policy::from_code(value).to_string(),
            Kind::Either(words) => words[value as usize].to_owned(),
            Kind::Size | Kind::Limit if value == UNLIMITED => "0".to_owned(),
            // The text 0 would lift the limit. One byte holds nothing, as zero does.
            Kind::Size => value.max(1).to_string(),
            _ => value.to_string(),
        }
    }

    fn accepted(self) -> String {
        match self.kind() {
            Kind::Size | Kind::Bytes => {
                "a whole number with an optional unit (b, k, kb, m, mb, g or gb), such as 100mb".to_owned()
            }
            Kind::Range(low, high) | Kind::Clamped(low, high) => format!("a whole number between {low} and {high}"),
            Kind::Either([off, on]) => format!("{on} or {off}"),
            Kind::Limit | Kind::Policy => "a whole number, with 0 for no limit".to_owned(),
        }
    }

    pub(super) fn refuse(self, text: &str, accepted: &str) -> ConfigError {
        let shown: String = text.chars().take(QUOTED_CHARS).collect();
        ConfigError::new(self.name(), format!("{shown:?} is not {accepted}"))
    }
}

fn parse_size(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let (_, factor) = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    digits.parse::<u64>().ok()?.checked_mul(*factor)
}
