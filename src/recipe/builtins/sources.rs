//! `local`, `host_folder`, `url`, `git` and `oci`.

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::NoneOr;

use super::call::Call;
use super::values::{List, TreeValue};
use crate::model::{OciPart, Secret, UrlLayout};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::inputs::Owner;
use crate::recipe::pending::{Kind, LocalPath};
use crate::source::oci::Reference;
use crate::source::own_outputs::CONFIG;

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn local(
        path: &str,
        #[starlark(require = named, default = List::default())] exclude: List<String>,
        #[starlark(require = named, default = true)] gitignore: bool,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let (owner, project) =
            (call.callers.owner(), call.context.project_of(call.callers.owner()));
        let path = project.find(path)?;
        if path.name() == CONFIG.as_bytes() {
            let message = format!("`{path}` cannot be a source, since it may hold passwords");
            return Err(InputError::new(
                message,
                "put what the build needs into a file of its own",
            )
            .into());
        }
        let stem = if path.is_root() { "local:.".to_owned() } else { format!("local:{path}") };
        Ok(call.add(
            stem,
            None,
            Kind::Local {
                place: match owner {
                    Owner::Top => LocalPath::Project(path),
                    Owner::Input(index) => {
                        LocalPath::Input(index, project.root().display().to_string(), path)
                    }
                },
                exclude: arguments::patterns(exclude.items)?,
                gitignore,
            },
            private,
        ))
    }

    fn host_folder(
        path: &str,
        #[starlark(require = named, default = List::default())] exclude: List<String>,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        call.callers.check_reach(path)?;
        let path = arguments::host_folder(&call.context.project, path)?;
        Ok(call.host_folder(path, arguments::patterns(exclude.items)?, Secret::Marked))
    }

    fn url(
        url: &str,
        #[starlark(default = NoneOr::None)] sha256: NoneOr<&str>,
        #[starlark(default = false)] unpack: bool,
        #[starlark(require = named, default = 0)] strip: u32,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        if strip > 0 && !unpack {
            return Err(InputError::new(
                "`strip` has no meaning without `unpack`",
                "add `unpack = True`",
            )
            .into());
        }
        let call = Call::of(eval)?;
        let (url, sha256) = (call.url(url)?, arguments::sha256(sha256.into_option())?);
        let name = arguments::file_name(&url);
        let stem = format!("url:{name}");
        let layout = if unpack { UrlLayout::Unpacked { strip } } else { UrlLayout::File { name } };
        Ok(call.add(stem, None, Kind::Url { url, sha256, layout }, private))
    }

    fn git(
        url: &str,
        #[starlark(default = "HEAD")] r#ref: &str,
        #[starlark(default = NoneOr::None)] paths: NoneOr<List<&str>>,
        #[starlark(require = named, default = true)] submodules: bool,
        #[starlark(require = named, default = true)] lfs: bool,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let (stem, git_ref) = (call.repository(url)?, arguments::git_ref(r#ref)?);
        let paths = paths.into_option().map(|it| arguments::git_paths(&it.items)).transpose()?;
        Ok(call.add(
            stem,
            None,
            Kind::Git { url: url.to_owned(), git_ref, paths, submodules, lfs },
            private,
        ))
    }

    fn oci(
        reference: &str,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let reference = Reference::parse(reference).ok_or_else(|| {
            let hint =
                "write it as for `docker pull`, such as `ubuntu:26.04`, and without credentials";
            InputError::new("this is not the name of an image", hint)
        })?;
        let stem = format!("oci:{}", reference.repository.rsplit('/').next().unwrap_or_default());
        Ok(Call::of(eval)?.add(stem, None, Kind::Oci(reference, OciPart::Root), private))
    }
}
