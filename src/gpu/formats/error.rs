use std::io;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is cut off")]
    Truncated,
    #[error("its {0} makes no sense")]
    Malformed(&'static str),
    #[error("it has version {1} of the {0} format, which this rdrv does not know")]
    Version(&'static str, u32),
    #[error("it cannot be read: {0}")]
    Io(io::Error),
}

impl From<io::Error> for FormatError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}
