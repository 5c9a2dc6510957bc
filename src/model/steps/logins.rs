//! Which servers get the user's credentials when a source is fetched.

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Logins {
    /// The user's own project has named the address.
    #[default]
    AnyHost,
    /// Another project has named the address. This is the host that the project came from, if any.
    Only(Option<String>),
}

impl Logins {
    pub fn allow(&self, host: &str) -> bool {
        match self {
            Self::AnyHost => true,
            Self::Only(own) => own.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(host)),
        }
    }

    /// For a project that comes from `host`, and is named by a project with these logins.
    pub fn narrowed_to(&self, host: Option<&str>) -> Self {
        Self::Only(host.filter(|it| self.allow(it)).map(str::to_owned))
    }
}
