//! Ed25519 keys and signatures, and how they are written.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ed25519_dalek::Signer;
use serde::{Deserialize, Serialize};

const PUBLIC: &str = "rdrv-public-1:";
const SECRET: &str = "rdrv-secret-1:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey([u8; 32]);

/// Has no `Display` and no `Debug`, so that it cannot slip into a message.
pub struct SigningKey(ed25519_dalek::SigningKey);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub key: PublicKey,
    signature: String,
}

impl SigningKey {
    /// With or without a line end and a byte order mark.
    pub const FILE_SIZES: std::ops::RangeInclusive<u64> = 57..=62;

    pub fn generate() -> std::io::Result<Self> {
        Ok(Self(ed25519_dalek::SigningKey::from_bytes(&random()?)))
    }

    pub fn looks_like_one(text: &str) -> bool {
        cleaned(text).starts_with(SECRET)
    }

    pub fn parse(text: &str) -> Option<Self> {
        decode(cleaned(text).strip_prefix(SECRET)?)
            .map(|seed| Self(ed25519_dalek::SigningKey::from_bytes(&seed)))
    }

    pub fn reveal(&self) -> String {
        format!("{SECRET}{}", BASE64_URL_SAFE_NO_PAD.encode(self.0.as_bytes()))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature {
            key: self.public(),
            signature: BASE64_URL_SAFE_NO_PAD.encode(self.0.sign(message).to_bytes()),
        }
    }
}

impl Signature {
    pub fn covers(&self, message: &[u8]) -> bool {
        let (Ok(key), Some(bytes)) =
            (ed25519_dalek::VerifyingKey::from_bytes(&self.key.0), decode(&self.signature))
        else {
            return false;
        };
        key.verify_strict(message, &ed25519_dalek::Signature::from_bytes(&bytes)).is_ok()
    }
}

impl FromStr for PublicKey {
    /// Never repeats the text, which may be the secret half by mistake.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if SigningKey::looks_like_one(text) {
            return Err("that is a secret key; trust its public half, which `rdrv keygen` printed");
        }
        let bytes = cleaned(text).strip_prefix(PUBLIC).and_then(decode);
        bytes.map(Self).ok_or(
            "a public key is the line that `rdrv keygen` prints, starting with `rdrv-public-1:`",
        )
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC}{}", BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

crate::model::serde_as_text!(PublicKey);

pub fn random() -> std::io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .map_err(|_| std::io::Error::other("the kernel gave no random bytes"))?;
    Ok(bytes)
}

fn cleaned(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()?.try_into().ok()
}
