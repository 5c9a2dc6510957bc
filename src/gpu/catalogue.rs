//! The known arches, and the products that have each of them.

use std::sync::LazyLock;

use crate::model::Arch;

/// The arches that ROCm's images are built for. Each product is listed by the distinctive part of
/// its name.
const ROCM: [(&str, &[&str]); 26] = [
    ("gfx900", &["MI25", "Vega 10", "Vega 56", "Vega 64"]),
    ("gfx906", &["MI50", "MI60", "Radeon VII", "Pro VII"]),
    ("gfx908", &["MI100"]),
    ("gfx90a", &["MI210", "MI250"]),
    ("gfx90c", &["Renoir", "Lucienne", "Cezanne"]),
    ("gfx942", &["MI300", "MI325"]),
    ("gfx950", &["MI350", "MI355"]),
    ("gfx1010", &["5700"]),
    ("gfx1011", &["V520"]),
    ("gfx1012", &["5500"]),
    ("gfx1030", &["6800", "6900", "V620"]),
    ("gfx1031", &["6700", "6750"]),
    ("gfx1032", &["6600"]),
    ("gfx1034", &["6500"]),
    ("gfx1035", &["680M"]),
    ("gfx1036", &["Raphael"]),
    ("gfx1100", &["7900", "W7800"]),
    ("gfx1101", &["7700", "7800", "V710"]),
    ("gfx1102", &["7600", "7700S"]),
    ("gfx1103", &["780M", "7840U"]),
    ("gfx1150", &["Strix Point", "HX 375"]),
    ("gfx1151", &["Strix Halo", "Max 395", "8060S"]),
    ("gfx1152", &["Krackan", "AI 7 350"]),
    ("gfx1153", &["820M", "AI 5 330"]),
    ("gfx1200", &["9060"]),
    ("gfx1201", &["9070", "R9700", "R9600D"]),
];

/// Real arches that `.all` leaves out unless a track lists them.
const OTHERS: [(&str, &[&str]); 3] = [
    ("gfx803", &["Polaris", "RX 460", "RX 470", "RX 480", "RX 560", "RX 570", "RX 580", "RX 590"]),
    ("gfx1033", &["Van Gogh"]),
    ("gfx1250", &["MI450"]),
];

pub fn rocm_arches() -> impl Iterator<Item = Arch> {
    ROCM.iter().filter_map(|(arch, _)| arch.parse().ok())
}

pub fn known_arches() -> impl Iterator<Item = Arch> {
    static ALL: LazyLock<Vec<Arch>> = LazyLock::new(|| {
        ROCM.iter().chain(&OTHERS).filter_map(|(arch, _)| arch.parse().ok()).collect()
    });
    ALL.iter().copied()
}

/// The arch of a product such as `rx9070xt` or `Instinct-MI300X`.
pub fn arch_of_product(name: &str) -> Option<Arch> {
    let squeeze = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let name = squeeze(name);
    let products =
        ROCM.iter().chain(&OTHERS).flat_map(|(arch, names)| names.iter().map(move |it| (arch, it)));
    let (arch, _) = products
        .map(|(arch, product)| (arch, squeeze(product)))
        .filter(|(_, product)| {
            // "MI25" must not match an MI250, nor "RX 560" an RX 5600.
            let mut after = name.match_indices(product).map(|(at, _)| &name[at + product.len()..]);
            after.any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        })
        .max_by_key(|(_, product)| product.len())?;
    arch.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_in_the_tables_is_an_arch() {
        assert_eq!((rocm_arches().count(), known_arches().count()), (26, 29));
    }

    #[test]
    fn products_lead_to_their_arches() {
        for (product, arch) in [
            ("rx9070xt", Some("gfx1201")),
            ("Instinct-MI250X", Some("gfx90a")),
            ("mi25", Some("gfx900")),
            ("w7800", Some("gfx1100")),
            ("rx7800xt", Some("gfx1101")),
            ("rx7700s", Some("gfx1102")),
            ("rx5700", Some("gfx1010")),
            ("rx570", Some("gfx803")),
            ("strix_halo", Some("gfx1151")),
            ("rx5600", None),
            ("h100", None),
        ] {
            assert_eq!(
                arch_of_product(product).map(|arch| arch.to_string()).as_deref(),
                arch,
                "{product}"
            );
        }
    }
}
