//! What a piece of GPU code was compiled for, and which GPUs can run it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::model::Arch;

/// LLVM's generic processors: the name, the code in an ELF header, and the prefixes of its arches.
const GENERIC: [(&str, u8, &[&str]); 9] = [
    ("gfx9-generic", 0x51, &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", 0x5f, &["gfx94", "gfx95"]),
    ("gfx10-1-generic", 0x52, &["gfx101"]),
    ("gfx10-3-generic", 0x53, &["gfx103"]),
    ("gfx11-generic", 0x54, &["gfx110", "gfx115"]),
    ("gfx11-7-generic", 0x62, &["gfx117"]),
    ("gfx12-generic", 0x59, &["gfx120"]),
    ("gfx12-5-generic", 0x5b, &["gfx125"]),
    ("gfx13-generic", 0x63, &["gfx13"]),
];

/// The arches by their code in an ELF header, from `FIRST_MACHINE` on. `-` is unused or generic.
const MACHINES: &str = "801 802 803 810 900 902 904 906 908 909 90c 1010 1011 1012 1030 1031 1032 1033 \
    602 705 805 1035 1034 90a 940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950 \
    1310 - - - - 1152 - 1154 1153 - 1251 - 1172 1170 1171";
const FIRST_MACHINE: u8 = 0x28;

/// SPIR-V, which the runtime compiles for whatever GPU it finds.
const PORTABLE: &str = "amdgcnspirv";

pub type Targets = BTreeSet<Target>;

/// A target ID such as `gfx90a:xnack-` or `gfx11-generic`. A feature that is left out runs either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    processor: Processor,
    sramecc: Option<bool>,
    xnack: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Processor {
    Arch(Arch),
    /// An index into `GENERIC`.
    Generic(usize),
    Portable,
}

impl Target {
    /// From the header of a code object. `None` for a GPU that is newer than this table.
    pub(super) fn of_flags(flags: u32, abi_version: u8) -> Option<Self> {
        let machine = flags.to_le_bytes()[0];
        let processor = match GENERIC.iter().position(|(_, code, _)| *code == machine) {
            Some(place) => Processor::Generic(place),
            None => {
                let digits = MACHINES.split(' ').nth(machine.checked_sub(FIRST_MACHINE)?.into())?;
                Processor::Arch(format!("gfx{digits}").parse().ok()?)
            }
        };
        // Two bits each since code object version 4: unsupported, either way, off, on.
        let feature = |shift: u32| {
            Some(flags >> shift & 3).filter(|&it| it >= 2 && abi_version >= 2).map(|it| it == 3)
        };
        Some(Self { processor, sramecc: feature(10), xnack: feature(8) })
    }

    /// From a longer name, such as a bundle's `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub fn at_end_of(name: &str) -> Option<Self> {
        name[name.find("gfx").or(name.find(PORTABLE))?..].parse().ok()
    }

    /// `None` for generic or portable code.
    pub fn arch(self) -> Option<Arch> {
        match self.processor {
            Processor::Arch(arch) => Some(arch),
            _ => None,
        }
    }

    /// Linux turns xnack off by default, so a GPU that does not state xnack has it off.
    pub fn runs_on(self, gpu: Self) -> bool {
        gpu.arch().is_some_and(|arch| self.is_for(arch))
            && self.xnack.is_none_or(|xnack| xnack == gpu.xnack.unwrap_or(false))
            && self.sramecc.zip(gpu.sramecc).is_none_or(|(code, gpu)| code == gpu)
    }

    /// Whether the processor covers `arch`. Features are ignored.
    pub fn is_for(self, arch: Arch) -> bool {
        match self.processor {
            Processor::Arch(own) => own == arch,
            Processor::Generic(place) => {
                GENERIC[place].2.iter().any(|it| arch.to_string().starts_with(it))
            }
            Processor::Portable => true,
        }
    }
}

impl From<Arch> for Target {
    fn from(arch: Arch) -> Self {
        Self { processor: Processor::Arch(arch), sramecc: None, xnack: None }
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected an arch such as gfx1201 or gfx90a:xnack+";
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let processor = match GENERIC.iter().position(|(generic, ..)| *generic == name) {
            Some(place) => Processor::Generic(place),
            None if name == PORTABLE => Processor::Portable,
            None => Processor::Arch(name.parse().map_err(|_| EXPECTED)?),
        };
        let mut target = Self { processor, sramecc: None, xnack: None };
        for feature in parts {
            match feature {
                "sramecc+" | "sramecc-" => target.sramecc = Some(feature.ends_with('+')),
                "xnack+" | "xnack-" => target.xnack = Some(feature.ends_with('+')),
                _ => return Err(EXPECTED),
            }
        }
        Ok(target)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.processor {
            Processor::Arch(arch) => write!(f, "{arch}"),
            Processor::Generic(place) => f.write_str(GENERIC[place].0),
            Processor::Portable => f.write_str(PORTABLE),
        }?;
        let features = [("sramecc", self.sramecc), ("xnack", self.xnack)].into_iter();
        let mut stated = features.filter_map(|(name, is_on)| Some((name, is_on?)));
        stated.try_for_each(|(name, is_on)| write!(f, ":{name}{}", if is_on { '+' } else { '-' }))
    }
}

crate::model::serde_as_text!(Target);
