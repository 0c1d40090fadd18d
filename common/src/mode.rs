//! File modes.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;
use crate::text::printable;
use crate::text_type::as_text;

/// Permission bits, always read from and written as octal text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mode(pub u32);

impl FromStr for Mode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        let octal = (3..=5).contains(&digits.len()) && digits.chars().all(|c| c.is_digit(8));
        let Some(bits) = u32::from_str_radix(digits, 8).ok().filter(|bits| octal && *bits <= 0o7777) else {
            return Err(Invalid(format!(
                "`{}` is not a file mode; write octal, such as 0644",
                printable(text, 20)
            )));
        };
        // Ignition and JSON tools write 0644 as 420, which is valid octal too.
        const USUAL: [u32; 9] = [0o400, 0o444, 0o500, 0o555, 0o640, 0o644, 0o660, 0o664, 0o777];
        match text.parse::<u32>() {
            Ok(decimal) if !text.starts_with('0') && USUAL.contains(&decimal) => Err(Invalid(format!(
                "mode {text} could be octal or decimal; write {} or {}",
                Self(decimal),
                Self(bits)
            ))),
            _ => Ok(Self(bits)),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0{:03o}", self.0)
    }
}

as_text!(Mode);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_octal() {
        for text in ["0640", "640", "0o640", "00640"] {
            assert_eq!(text.parse(), Ok(Mode(0o640)), "{text}");
        }
        assert_eq!("4755".parse::<Mode>().unwrap().to_string(), "04755");
    }

    #[test]
    fn a_decimal_mode_is_refused() {
        assert_eq!(
            "420".parse::<Mode>().unwrap_err().0,
            "mode 420 could be octal or decimal; write 0644 or 0420"
        );
        for text in ["493", "384", "511", "rw-r--r--", "", "+644", "77777"] {
            assert!(text.parse::<Mode>().is_err(), "{text}");
        }
    }
}
