//! What the readers of keys and signer lists promise, for any bytes.

use super::public_key::PublicKey;
use super::{list, list_file, text_of};

/// A key that is read is written as a line that reads the same. Removing a name leaves it
/// on no line, and removing one that was just added gives back the list.
pub(crate) fn read_signers(bytes: &[u8]) {
    let text = text_of(bytes);
    for line in list::lines(&text) {
        if let Some((options, key)) = line.options_and_key() {
            assert!(PublicKey::parse(&key.line()).as_ref() == Some(&key));
            assert!(options.is_none() || !line.plainly_allows(&key));
        }
    }
    let Some(name) = list::lines(&text).next().and_then(|line| line.names().next()) else { return };
    if name.is_empty() || !name.chars().all(char::is_alphanumeric) {
        return;
    }
    let mut without = list_file::without(text.as_bytes(), name, |_| {});
    let left = String::from_utf8_lossy(&without);
    assert!(list::lines(&left).all(|line| line.names().all(|other| other != name)));

    without.push(b'\n');
    let mut with = without.clone();
    list_file::append(&mut with, name, "type key");
    assert_eq!(list_file::without(&with, name, |_| {}), without);
}
