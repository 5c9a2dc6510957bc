//! The paths that an imported application sees in its build.

pub const SOURCE: &str = "/src";
pub const HOME: &str = "/tmp/rockbuilder";

/// A working folder, as far as it is known.
#[derive(Clone)]
pub struct WorkingFolder {
    folder: String,
    /// The link to the source in RockBuilder's `src_apps`.
    link: String,
}

impl WorkingFolder {
    /// RockBuilder's own folder, in a build of the application `stem`.
    pub fn home(stem: &str) -> Self {
        Self { folder: HOME.to_owned(), link: format!("{HOME}/src_apps/{stem}/") }
    }

    pub fn path(&self) -> &str {
        self.folder.trim_end_matches('/')
    }

    pub fn join(&self, path: &str) -> Self {
        let path = path.replace("${PWD}", ".");
        let start = if path.starts_with(['/', '$', '~']) { "" } else { &self.folder };
        let mut names = Vec::new();
        for name in start.split('/').chain(path.split('/')) {
            match name {
                "" | "." => {}
                ".." => _ = names.pop(),
                _ => names.push(name),
            }
        }
        Self { folder: format!("/{}/", names.join("/")), link: self.link.clone() }
    }

    /// `path` relative to the source, if it is certain to be in there.
    pub fn in_source(&self, path: &str) -> Option<String> {
        let whole = self.join(path).folder;
        let inside = whole.strip_prefix(&format!("{SOURCE}/")).or(whole.strip_prefix(&self.link))?;
        let inside = inside.strip_suffix('/').unwrap_or(".");
        (!inside.contains(['$', '*'])).then(|| inside.to_owned())
    }

    /// The project whose wheels land in `folder`: the one above a `dist`, else the working folder.
    pub fn project_of_wheels(&self, folder: &str) -> Option<String> {
        let wheels = self.join(folder);
        let above = wheels.in_source("..").filter(|_| wheels.folder.ends_with("/dist/"));
        above.or_else(|| self.in_source("."))
    }
}
