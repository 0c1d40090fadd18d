//! Joins muster's script to a person's user-data, as MIME multipart for cloud-init.
//!
//! Ours is a script and no cloud-config, whose `runcmd` would replace theirs.

use granit_parser::Parser;
use muster_common::digest::Sha256;
use muster_common::text::printable;

use super::MERGED_ALREADY;
use super::script::base64_lines;

/// cloud-init runs scripts in the order of their names. Ours waits for the coordinator without end, so it
/// comes after `part-001` and `runcmd`, which may be what opens the way there.
const OUR_NAME: &str = "zz-muster.sh";

/// By how user-data begins. A longer beginning comes before one that it begins with.
const TYPES: [(&str, &str); 9] = [
    ("#!", "text/x-shellscript"),
    ("#cloud-config-archive", "text/cloud-config-archive"),
    ("#cloud-config-jsonp", "text/cloud-config-jsonp"),
    ("#cloud-config", CLOUD_CONFIG),
    ("#cloud-boothook", "text/cloud-boothook"),
    ("#include-once", "text/x-include-once-url"),
    ("#include", "text/x-include-url"),
    ("#part-handler", "text/part-handler"),
    ("## template: jinja", "text/jinja2"),
];
const CLOUD_CONFIG: &str = "text/cloud-config";

pub fn join(theirs: &str, script: &str) -> Result<String, String> {
    if theirs.contains("/var/lib/muster-install") {
        return Err(MERGED_ALREADY.to_owned());
    }
    let theirs = their_part(theirs)?;
    let disposition = format!("Content-Disposition: attachment; filename=\"{OUR_NAME}\"\n");
    let ours = disposition + &part("text/x-shellscript", script);
    // No text holds its own digest.
    let boundary = format!("muster-{}", &Sha256::of(&theirs).to_string()[..24]);
    Ok(format!(
        "Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n\n\
         --{boundary}\n{theirs}\n--{boundary}\n{ours}\n--{boundary}--\n"
    ))
}

fn their_part(text: &str) -> Result<String, String> {
    let begins = |start: &str| text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    match TYPES.iter().find(|(start, _)| begins(start)) {
        Some((_, CLOUD_CONFIG)) => check_yaml(text).map(|()| part(CLOUD_CONFIG, text)),
        Some((_, content_type)) => Ok(part(content_type, text)),
        None if text.starts_with('{') => {
            Err("the file to merge is JSON; for an Ignition config, add --format ignition".to_owned())
        }
        None => as_mime(text).map(str::to_owned).ok_or_else(|| {
            "the file to merge must begin with `#cloud-config`, `#!` or MIME headers, or cloud-init would ignore it"
                .to_owned()
        }),
    }
}

/// A whole message serves as a part, since cloud-init reads nested ones.
fn as_mime(text: &str) -> Option<&str> {
    // Python writes a mailbox's `From` line before the headers.
    let message = if text.starts_with("From ") { text.split_once('\n')?.1 } else { text };
    let headers = message.split_once("\n\n")?.0.to_ascii_lowercase();
    let is_header = |line: &str| {
        line.starts_with([' ', '\t']) || line.split_once(':').is_some_and(|(name, _)| !name.contains(' '))
    };
    let has_type = headers.lines().any(|line| line.starts_with("content-type:"));
    (has_type && headers.lines().all(is_header)).then_some(message)
}

/// cloud-init would skip a broken part, and the machine would join without it.
fn check_yaml(text: &str) -> Result<(), String> {
    Parser::new_from_str(text).find_map(Result::err).map_or(Ok(()), |error| {
        let (line, cause) = (error.marker().line(), printable(&error.info(), 200));
        Err(format!("line {line} of the file to merge is not valid YAML: {cause}"))
    })
}

fn part(content_type: &str, text: &str) -> String {
    if text.is_ascii() {
        format!("Content-Type: {content_type}\n\n{text}")
    } else {
        // Some releases of cloud-init garble other characters in a part that is not encoded.
        let body = base64_lines(text.as_bytes());
        format!(
            "Content-Type: {content_type}; charset=\"utf-8\"\nContent-Transfer-Encoding: base64\n\n{body}"
        )
    }
}
