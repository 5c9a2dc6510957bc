//! Locking a question that may quote a private file.
//!
//! The question and its answer are encrypted with a key that is made from the question. So whoever
//! has the private file, and can ask, gets the pin; any other reader of the lock learns nothing.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::query::{DebsKey, Query};

pub struct Seal {
    /// Stands in the lock in place of the question.
    pub query: Query,
    key: LessSafeKey,
}

impl Seal {
    pub fn of(query: &Query) -> Self {
        let mut question = match query {
            Query::Checksum(url) => json!({"url": url}),
            Query::Debs(DebsKey { name, question, on }) => json!({"debs": [name, question, on]}),
            fact => json!(fact),
        };
        question.sort_all_objects();
        let derive = |purpose| blake3::derive_key(purpose, question.to_string().as_bytes());
        let key = UnboundKey::new(&AES_256_GCM_SIV, &derive("rdrv lock 1 sealed key"));
        Self {
            query: Query::Sealed { id: const_hex::encode(derive("rdrv lock 1 sealed id")) },
            key: LessSafeKey::new(key.expect("the key has 256 bits")),
        }
    }

    pub fn close(&self, text: String) -> String {
        let mut bytes = text.into_bytes();
        let sealed = self.key.seal_in_place_append_tag(nonce(), Aad::empty(), &mut bytes);
        sealed.expect("an answer is far below the cipher's limit");
        BASE64_STANDARD.encode(bytes)
    }

    /// `None` if it is damaged.
    pub fn open(&self, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        Some(self.key.open_in_place(nonce(), Aad::empty(), &mut bytes).ok()?.to_vec())
    }
}

/// Fixed, so that an answer which stays leaves the lock unchanged. GCM-SIV is made to allow that.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}
