//! What the cloud has said so far. A fact that changes may restart the node, so none does so lightly.

use muster_common::wire::CloudFacts;

#[derive(Debug, Clone, PartialEq)]
pub struct Memory {
    pub known: CloudFacts,
    /// What the last reading would have made of `known`, had it not contradicted it.
    doubted: Option<CloudFacts>,
}

impl Memory {
    pub fn new(known: CloudFacts) -> Self {
        Self { known, doubted: None }
    }

    pub fn has_doubts(&self) -> bool {
        self.doubted.is_some()
    }

    /// A new value counts at once, a changed one when two readings in a row have it, and a missing one never.
    pub fn take(&mut self, mut read: CloudFacts) {
        let trouble = read.trouble.take();
        let known = CloudFacts { trouble: None, ..self.known.clone() };
        let (cautious, bold) = match (&known.instance_id, &read.instance_id) {
            (Some(earlier), Some(present)) if earlier != present => (known, read),
            _ => (filled(known.clone(), read.clone()), filled(read, known)),
        };
        let is_confirmed = self.doubted.take().as_ref() == Some(&bold);
        self.known = if is_confirmed || cautious == bold {
            bold
        } else {
            self.doubted = Some(bold);
            cautious
        };
        self.known.trouble = trouble;
    }
}

fn filled(mut facts: CloudFacts, mut spare: CloudFacts) -> CloudFacts {
    for (word, spare) in facts.words_mut().into_iter().zip(spare.words_mut()) {
        *word = word.take().or(spare.take());
    }
    CloudFacts {
        private_ipv4: facts.private_ipv4.or(spare.private_ipv4),
        public_ipv4: facts.public_ipv4.or(spare.public_ipv4),
        public_ipv6: facts.public_ipv6.or(spare.public_ipv6),
        ..facts
    }
}

#[cfg(test)]
mod tests {
    use muster_common::wire::Cloud;

    use super::*;

    #[test]
    fn a_fact_neither_vanishes_nor_flaps() {
        let reading = |id: &str, host: Option<u8>| CloudFacts {
            instance_id: Some(id.to_owned()),
            public_ipv4: host.map(|host| [203, 0, 113, host].into()),
            ..CloudFacts::of(Cloud::Aws)
        };
        let mut memory = Memory::new(CloudFacts::of(Cloud::Aws));
        for (step, (read, known)) in [
            (("a", None), ("a", None)),
            (("a", Some(1)), ("a", Some(1))),
            (("a", None), ("a", Some(1))),
            (("a", None), ("a", Some(1))),
            (("a", Some(2)), ("a", Some(1))),
            (("a", Some(1)), ("a", Some(1))),
            (("a", Some(2)), ("a", Some(1))),
            (("a", Some(2)), ("a", Some(2))),
            (("b", None), ("a", Some(2))),
            (("b", None), ("b", None)),
        ]
        .into_iter()
        .enumerate()
        {
            memory.take(reading(read.0, read.1));
            assert_eq!(memory.known, reading(known.0, known.1), "step {step}");
        }
    }
}
