use std::io;

use proptest::prelude::*;
use proptest::sample::Index;

use super::samples::{bundle, compressed, elf, kpack};
use super::*;

const HOST: u16 = 62;
const GPU: u16 = 224;

fn parse(bytes: &[u8]) -> Result<Binary, FormatError> {
    read(&mut io::Cursor::new(bytes), bytes.len() as u64)
}

fn targets(bytes: &[u8]) -> String {
    let targets = match parse(bytes).unwrap() {
        Binary::Host(host) => host.targets(),
        Binary::Device(targets) => targets,
        Binary::Kpack(kpack) => kpack.targets(),
        Binary::Other => panic!("not recognised"),
    };
    Vec::from_iter(targets.iter().map(Target::to_string)).join(" ")
}

fn reference() -> Vec<u8> {
    rmp_serde::to_vec(
        &serde_json::json!({"kernel_name": "lib/a.so", "kpack_search_paths": ["a.kpack"]}),
    )
    .unwrap()
}

fn samples() -> Vec<Vec<u8>> {
    let plain = bundle(&["gfx90a:xnack-", "gfx11-generic"]);
    vec![
        compressed(&plain, 2, false),
        compressed(&plain, 3, true),
        elf(GPU, 0x4e, &[]),
        elf(HOST, 0, &[(".hip_fatbin", &plain)]),
        elf(HOST, 0, &[(".rocm_kpack_ref", &reference())]),
        kpack("lib/a.so", "gfx942"),
        plain,
    ]
}

#[test]
fn every_bundle_of_a_library_counts_in_every_form() {
    for (version, is_zstd) in [(1, false), (1, true), (2, false), (2, true), (3, false), (3, true)]
    {
        let mut section = Vec::new();
        for bundle in [
            bundle(&["gfx900"]),
            compressed(&bundle(&["gfx90a:xnack+"]), version, is_zstd),
            bundle(&["gfx12-generic"]),
        ] {
            section.resize(section.len().next_multiple_of(4096), 0);
            section.extend(bundle);
        }
        assert_eq!(
            targets(&elf(HOST, 0, &[(".hip_fatbin", &section)])),
            "gfx900 gfx90a:xnack+ gfx12-generic"
        );
    }
}

#[test]
fn a_bundle_that_asks_for_a_huge_window_is_read_with_a_small_one() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(30).unwrap();
    io::Write::write_all(&mut encoder, &bundle(&["gfx950"])).unwrap();
    let head = &compressed(&bundle(&["gfx950"]), 1, true)[..20];
    assert_eq!(targets(&[head, &encoder.finish().unwrap()].concat()), "gfx950");
}

#[test]
fn a_code_objects_header_names_its_target() {
    for (flags, name) in [
        (0x02a, "gfx803"),
        (0x12c, "gfx900"),
        (0x73f, "gfx90a:xnack+"),
        (0xe4c, "gfx942:sramecc+:xnack-"),
        (0x04e, "gfx1201"),
        (0x055, "gfx1152"),
        (0x058, "gfx1153"),
        (0x0100_0054, "gfx11-generic"),
        (0x0ff, ""),
    ] {
        assert_eq!(targets(&elf(GPU, flags, &[])), name);
    }
}

#[test]
fn code_runs_on_its_family_and_only_with_its_features() {
    for (code, runs_on, not_on) in [
        ("gfx9-generic", "gfx90c", "gfx90a"),
        ("gfx9-4-generic", "gfx950", "gfx908"),
        ("gfx11-generic", "gfx1151", "gfx1201"),
        ("gfx10-3-generic", "gfx1036", "gfx1010"),
        ("gfx90a", "gfx90a:xnack+", "gfx908"),
        ("gfx90a:xnack-", "gfx90a", "gfx90a:xnack+"),
        ("gfx90a:xnack+", "gfx90a:xnack+", "gfx90a"),
        ("gfx906:sramecc+", "gfx906", "gfx906:sramecc-"),
    ] {
        let [code, runs_on, not_on] =
            [code, runs_on, not_on].map(|it| it.parse::<Target>().unwrap());
        assert!(code.runs_on(runs_on) && !code.runs_on(not_on), "{code}");
    }
}

#[test]
fn a_kpack_archive_answers_for_each_library_apart() {
    let Ok(Binary::Host(host)) = parse(&elf(HOST, 0, &[(".rocm_kpack_ref", &reference())])) else {
        panic!()
    };
    let Ok(Binary::Kpack(archive)) = parse(&kpack("lib/a.so", "gfx942")) else { panic!() };
    assert_eq!(archive.targets_of(&host.kpack.unwrap()), ["gfx942".parse().unwrap()].into());
    assert_eq!(archive.targets().len(), 2);
}

#[test]
fn every_cut_is_noticed() {
    for (number, sample) in samples().into_iter().enumerate() {
        assert!(parse(&sample).is_ok());
        if let Some(folder) = std::env::var_os("FUZZ_CORPUS") {
            std::fs::write(std::path::Path::new(&folder).join(number.to_string()), &sample)
                .unwrap();
        }
        for end in 24..sample.len() {
            assert!(parse(&sample[..end]).is_err(), "{end} of {}", sample.len());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, ..crate::model::seeded() })]

    /// A size that was trusted would abort the test, since most of these exceed any memory.
    #[test]
    fn no_damage_leads_to_a_panic_or_a_huge_allocation(
        sample: Index,
        changes in prop::collection::vec((any::<Index>(), prop_oneof![any::<u64>(), 0..600u64, Just(u64::MAX), Just(1 << 45)], 1..=8usize), 1..4),
    ) {
        static SAMPLES: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(samples);
        let mut bytes = sample.get(&SAMPLES).clone();
        for (place, value, width) in changes {
            let at = place.index(bytes.len() - 8);
            bytes[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
        prop_assert!(parse(&bytes).err().is_none_or(|error| !error.to_string().is_empty()));
        prop_assert!(read_loader_cache(&[b"glibc-ld.so.cache1.1", &bytes[..]].concat()).err().is_none_or(|it| matches!(it, FormatError::Truncated)));
    }
}
