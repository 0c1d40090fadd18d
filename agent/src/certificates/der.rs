//! Just enough of DER to read a certificate's dates.

use muster_common::timestamp::Timestamp;

const VERSION: u8 = 0xa0;
const UTC_TIME: u8 = 0x17;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

pub fn validity(mut certificate: &[u8]) -> Option<Validity> {
    let mut signed = take(&mut certificate)?.1;
    let mut fields = take(&mut signed)?.1;
    // The serial number, the signature's algorithm and the issuer come first.
    for _ in 0..3 + usize::from(fields.first() == Some(&VERSION)) {
        take(&mut fields)?;
    }
    let mut dates = take(&mut fields)?.1;
    Some(Validity { from: time(take(&mut dates)?)?, until: time(take(&mut dates)?)? })
}

/// The tag and the content of the next value.
fn take<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (tag, first) = (*bytes.split_off_first()?, *bytes.split_off_first()?);
    let length = match first {
        0..=0x7f => usize::from(first),
        0x81..=0x83 => (bytes.split_off(..usize::from(first & 0x7f))?.iter())
            .fold(0, |length, byte| length << 8 | usize::from(*byte)),
        _ => return None,
    };
    Some((tag, bytes.split_off(..length)?))
}

fn time((tag, content): (u8, &[u8])) -> Option<Timestamp> {
    let text = str::from_utf8(content).ok()?;
    let text = match tag {
        UTC_TIME => format!("{}{text}", if text < "50" { "20" } else { "19" }),
        _ => text.to_owned(),
    };
    let mut written = text.get(..4)?.to_owned();
    for (separator, at) in "--T::".chars().zip((4..).step_by(2)) {
        written.push(separator);
        written += text.get(at..at + 2)?;
    }
    (written + text.get(14..)?).parse().ok()
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair, date_time_ymd};

    use super::*;

    #[test]
    fn reads_both_forms_of_time_and_nothing_that_is_cut_short() {
        let mut params = CertificateParams::default();
        (params.not_before, params.not_after) = (date_time_ymd(1999, 12, 31), date_time_ymd(2051, 2, 3));
        let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        let (der, at) = (certificate.der(), |text: &str| text.parse().unwrap());
        let expected = Validity { from: at("1999-12-31T00:00:00Z"), until: at("2051-02-03T00:00:00Z") };
        assert_eq!(validity(der), Some(expected));
        assert!((0..der.len()).all(|length| validity(&der[..length]).is_none()));
    }
}
