//! Feeds any bytes to the parsers behind `rdrv inspect`.

#![no_main]
#![allow(dead_code, unused_imports, reason = "it takes whole modules of rdrv, and calls a part")]

#[path = "../../src/gpu/formats/mod.rs"]
mod formats;
#[path = "../../src/model"]
mod model {
    mod arch;
    mod text;

    pub use arch::Arch;
    pub(crate) use text::serde_as_text;
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = std::io::Cursor::new(bytes);
    if let Ok(formats::Binary::Host(host)) = formats::read(&mut file, bytes.len() as u64) {
        let _ = formats::mentions(&mut file, &host, "TensileLibrary");
        let _ = formats::Symbols::read(&mut file);
    }
    let _ = formats::read_loader_cache(bytes);
});
