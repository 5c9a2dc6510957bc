//! Checking that a locked set has the extras that its recipe asks for. The resolver sees to that,
//! but a lock may have been merged, edited, or written when the resolver did not.

use pep508_rs::{ExtraName, PackageName, Requirement};
use url::Url;

use super::metadata::Metadata;
use super::{Pin, Question, WheelError, download};
use crate::model::{Task, WheelExtra};
use crate::source::{SourceError, Sources};
use crate::store::Staging;

impl Question {
    /// The extras that the recipe itself names, without those that it calls provided.
    pub(super) fn own_extras(&self) -> Vec<(PackageName, ExtraName)> {
        let with_extras = self.requirements.iter().filter(|line| line.contains('['));
        let mut extras = Vec::new();
        for requirement in with_extras.filter_map(|line| line.parse::<Requirement<Url>>().ok()) {
            if requirement.evaluate_markers(&self.platform.markers(), &[]) {
                let Requirement { name, extras: named, .. } = requirement;
                extras.extend(named.into_iter().map(|extra| (name.clone(), extra)));
            }
        }
        extras.retain(|(name, extra)| !self.is_extra_provided(name, extra));
        extras
    }

    /// `pins` are those of the set and of the sets below it.
    pub(super) fn extras_to_check(&self, pins: &[&Pin]) -> Vec<WheelExtra> {
        let with_wheel = |(name, extra): (PackageName, ExtraName)| {
            let pin = pins.iter().find(|pin| pin.name == name)?;
            let (file, wheel) = self.wheel_file(pin);
            Some(WheelExtra { extra: extra.to_string(), file, wheel })
        };
        self.own_extras().into_iter().filter_map(with_wheel).collect()
    }
}

pub fn check(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    extras: &[WheelExtra],
    task: &dyn Task,
) -> Result<(), SourceError> {
    for of_one_wheel in extras.chunk_by(|a, b| a.file == b.file) {
        let WheelExtra { file, wheel, .. } = &of_one_wheel[0];
        let metadata = Metadata::of_file(file, &download(sources, staging, file, wheel, task)?)?;
        let has = |extra: &str| metadata.extras.iter().any(|it| it.as_ref() == extra);
        if let Some(WheelExtra { extra, .. }) = of_one_wheel.iter().find(|it| !has(&it.extra)) {
            return Err(WheelError::NoExtra { file: file.clone(), extra: extra.clone() }.into());
        }
    }
    Ok(())
}
