//! Values that are stored as text.

/// The number in a format file's one line, such as `rdrv store 1`.
pub fn format_number(line: &[u8], prefix: &str) -> Option<u32> {
    str::from_utf8(line).ok()?.trim().strip_prefix(prefix)?.parse().ok()
}

/// Implements serde for a type through its `Display` and `FromStr`, so that flags, recipes and
/// stored files share one parser.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
