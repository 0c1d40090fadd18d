//! Looking things up in a distro's own settings.

use serde_json::{Map, Value};

/// One node's merged `config` and `flags`.
#[derive(Clone, Copy)]
pub struct Native<'a> {
    pub config: &'a Map<String, Value>,
    pub flags: &'a [String],
}

impl Native<'_> {
    /// Every value that `name` is given, as text, and the one that counts last. It is a flag's name,
    /// a key of the config, or a path of keys with `/` between them.
    pub fn all(&self, name: &str) -> Vec<String> {
        let mut keys = name.split('/');
        let first = keys.next().and_then(|key| self.config.get(key));
        let items = match keys.fold(first, |value, key| value?.get(key)) {
            None | Some(Value::Null) => &[],
            Some(Value::Array(items)) => items.as_slice(),
            Some(single) => std::slice::from_ref(single),
        };
        let configured =
            items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned));
        let flags =
            self.flags.iter().filter_map(|flag| match flag.strip_prefix("--")?.strip_prefix(name)? {
                "" => Some("true".to_owned()),
                rest => rest.strip_prefix('=').map(str::to_owned),
            });
        configured.chain(flags).collect()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.all(name).pop().filter(|text| !text.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|text| text == "true")
    }

    pub(super) fn port(&self, name: &str) -> Option<u16> {
        self.text(name)?.parse().ok()
    }

    pub(super) fn lists(&self, name: &str, item: &str) -> bool {
        self.all(name).iter().any(|list| list.split(',').any(|listed| listed.trim() == item))
    }

    /// The value of one `argument` among those that `name` hands to a component.
    pub(super) fn argument(&self, name: &str, argument: &str) -> Option<String> {
        let all = self.all(name);
        let mut words = all.iter().flat_map(|words| words.split_whitespace()).rev();
        let value =
            words.find_map(|word| word.trim_start_matches('-').strip_prefix(argument)?.strip_prefix('='));
        value.map(str::to_owned)
    }

    pub(super) fn port_argument(&self, name: &str, argument: &str) -> Option<u16> {
        self.argument(name, argument)?.parse().ok()
    }
}

pub(super) fn datastore_port(url: &str) -> Option<u16> {
    crate::wire::DatastoreUrl::parse(url)?.port()
}
