//! Locking a question that may quote a private file.
//!
//! The question and its answer are encrypted with a key that is made from the question. So whoever
//! has the private file, and can ask, gets the pin; any other reader of the lock learns nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde_json::json;

use super::query::{DebsKey, Query};

pub struct Seal {
    /// What the lock holds in place of the question.
    pub query: Query,
    key: LessSafeKey,
    nonce_key: [u8; 32],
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
        let key = UnboundKey::new(&CHACHA20_POLY1305, &derive("rdrv lock 1 sealed key"));
        Self {
            query: Query::Sealed { id: const_hex::encode(derive("rdrv lock 1 sealed id")) },
            key: LessSafeKey::new(key.expect("the key has 256 bits")),
            nonce_key: derive("rdrv lock 1 sealed nonce"),
        }
    }

    /// The nonce is a keyed hash of the text, so that an unchanged answer leaves the lock unchanged.
    pub fn encrypt(&self, text: String) -> String {
        let (mut bytes, mut nonce) = (text.into_bytes(), [0; NONCE_LEN]);
        blake3::Hasher::new_keyed(&self.nonce_key).update(&bytes).finalize_xof().fill(&mut nonce);
        self.key
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .expect("an answer is far below the cipher's limit");
        BASE64_STANDARD.encode([&nonce[..], &bytes].concat())
    }

    /// `None` if `sealed` is damaged.
    pub fn decrypt(&self, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.key.open_in_place(nonce, Aad::empty(), rest).ok()?.to_vec())
    }
}
