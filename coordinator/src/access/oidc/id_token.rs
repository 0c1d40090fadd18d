//! Checks an ID token, as in section 3.1.3.7 of OpenID Connect Core.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use muster_common::text::printable;
use muster_common::timestamp::Timestamp;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;
use serde_json::Value;

/// Seconds by which the provider's clock may differ from ours.
const LEEWAY: f64 = 60.0;

/// A JSON Web Key.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Key {
    #[serde(rename = "use")]
    purpose: Option<String>,
    n: String,
    e: String,
    x: String,
    y: String,
}

#[derive(Clone, Copy)]
enum Algorithm {
    Rsa(&'static signature::RsaParameters),
    Ecdsa(&'static signature::EcdsaVerificationAlgorithm),
}

impl Key {
    fn signed(&self, algorithm: Algorithm, message: &[u8], signature: &[u8]) -> bool {
        let [n, e, x, y] = [&self.n, &self.e, &self.x, &self.y].map(|part| decode(part).unwrap_or_default());
        let verified = match algorithm {
            Algorithm::Rsa(parameters) => {
                // Some providers write the modulus with a sign byte, which ring refuses.
                let n = n.strip_prefix(&[0]).unwrap_or(&n);
                RsaPublicKeyComponents { n, e: &e[..] }.verify(parameters, message, signature)
            }
            Algorithm::Ecdsa(curve) => {
                UnparsedPublicKey::new(curve, [vec![4], x, y].concat()).verify(message, signature)
            }
        };
        verified.is_ok() && self.purpose.as_deref().is_none_or(|purpose| purpose == "sig")
    }
}

pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
    pub now: Timestamp,
}

/// Returns its claims.
pub fn verify(token: &str, keys: &[Key], expected: &Expected) -> Result<Value> {
    let (signed, header, claims, signature) = split(token).context("the ID token is not a signed JWT")?;
    let algorithm = match header["alg"].as_str().unwrap_or_default() {
        "RS256" => Algorithm::Rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
        "ES256" => Algorithm::Ecdsa(&signature::ECDSA_P256_SHA256_FIXED),
        other => bail!("the ID token is signed with `{}`, not RS256 or ES256", printable(other, 20)),
    };
    ensure!(header["crit"].is_null(), "the ID token needs an extension that muster lacks");
    let is_genuine = keys.iter().any(|key| key.signed(algorithm, signed.as_bytes(), &signature));
    ensure!(is_genuine, "the ID token is not signed by any of the provider's keys");

    ensure!(claims["iss"] == expected.issuer, "the ID token is from another issuer");
    let audience = texts(&claims["aud"]);
    let is_ours = claims["azp"].as_str().map_or(audience.len() == 1, |party| party == expected.client_id);
    ensure!(is_ours && audience.contains(&expected.client_id), "the ID token is for another client");
    let now = expected.now.millis() as f64 / 1000.0;
    let is_current = claims["exp"].as_f64().is_some_and(|end| now < end + LEEWAY)
        && claims["nbf"].as_f64().is_none_or(|start| start - LEEWAY <= now);
    ensure!(is_current, "the ID token is not valid at {}; check both clocks", expected.now);
    ensure!(claims["nonce"] == expected.nonce, "the ID token is from another sign-in");
    Ok(claims)
}

/// A claim that holds one text or a list of them.
pub fn texts(claim: &Value) -> Vec<&str> {
    let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    items.iter().filter_map(Value::as_str).collect()
}

fn split(token: &str) -> Option<(&str, Value, Value, Vec<u8>)> {
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let json = |part: &str| serde_json::from_slice::<Value>(&decode(part)?).ok();
    Some((signed, json(header)?, json(claims)?, decode(signature)?))
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made with `openssl genrsa` and `openssl dgst -sha256 -sign`, since ring makes no RSA keys.
    const MODULUS: &str = "\
        vd2s14WK-8Kqj54pGUB9Mp4q4jKj2slhkWF5gP9nqqGWLUbjYKpCc5TLBKdNunrZBnlg7Dsmcua06GcKihFDTLSboU-8QahZ\
        z_83zNtvmIFszgECtFs7Oadjrk8xMtsUS6rdOLSYP91E2g9BHl79A0cj3YsQj4pEgdmPPDENlDtU0w4rQEw9Y1fXvdS4ldWV\
        c4FT1YSacVRHSkHZfcvi8E-XRCJHRb9TxOs2cjNgXzaFswZmqsxt7EG9y8CTepTiE0kXrsIcQo1QoHzOBFZxlmjFX64SyzoT\
        6iJB_nhhntsOYIWRTR4rbKFgIXqN0G96rWEKRItJEr6LKkDCRaZMqQ";
    const TOKEN: &str = "\
        eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiJpIiwiYXVkIjoiYyIsIm5vbmNlIjoibiIsImV4cCI6MTAwMH0.ngCGfK9avBmIKby\
        CuVKgpkOhe_felTmjX8KXXUXeJO8rFWBvmYC6c5K1lRatJ9dwQIkd6AJKZzHnGOjzoFzXY35Hxkww18hkfrRfuldqO-fQDp5\
        CumplA-hAV8FGaIjxNGMQ7E6Pq-abZqKZIjGTe69fMphuTJw1jLIaNtQ4ybMXenucZtJ68vhyT5N7f5GItgVqoadN012E5dn\
        mATtYie9mjLZ2GJLRPqmbOjVQyheSfCokhivEqg1UKpdHeVcig89HiBV90I0Qw6HhfAf4gyW-tezS7-sN6QQaZ_mazbxWwRz\
        XLe-4n9wvkLoGTHytgLN0xFFvFAZqqVyDGnslDQ";

    #[test]
    fn only_the_providers_rsa_signature_counts() {
        let keys = [Key::default(), Key { n: MODULUS.to_owned(), e: "AQAB".to_owned(), ..Key::default() }];
        let expected = Expected { issuer: "i", client_id: "c", nonce: "n", now: Timestamp::from_millis(0) };
        assert_eq!(verify(TOKEN, &keys, &expected).unwrap()["exp"], 1000);

        let parts: Vec<_> = TOKEN.split('.').collect();
        let with_header = |json: &str| format!("{}.{}.{}", URL_SAFE_NO_PAD.encode(json), parts[1], parts[2]);
        for (token, cause) in [
            (with_header(r#"{"alg":"none"}"#), "signed with `none`"),
            (with_header(r#"{"alg":"HS256"}"#), "signed with `HS256`"),
            (with_header(r#"{"alg":"ES256"}"#), "not signed by any"),
            (with_header(r#"{"alg": "RS256"}"#), "not signed by any"),
            (parts[..2].join("."), "not a signed JWT"),
        ] {
            let refusal = verify(&token, &keys, &expected).unwrap_err().to_string();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
