//! An entry's owner in terms of other entries, whose attributes a build cannot see.

use serde::{Deserialize, Serialize};

use crate::model::{FileAttributes, SETGID};

/// A value that the build knows, or the one that the mounted entry `P` has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Value<T, P> {
    Is(T),
    Of(P),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership<P> {
    uid: Value<u32, P>,
    gid: Value<u32, P>,
    /// The group is root's instead of `gid`, unless this folder is setgid.
    if_setgid: Option<P>,
    /// Only a folder's bit is tracked here.
    setgid: Value<bool, P>,
}

impl<T: Copy, P> Value<T, P> {
    fn source(&self) -> Option<&P> {
        if let Self::Of(entry) = self { Some(entry) } else { None }
    }

    fn map<Q>(&self, rename: impl Fn(&P) -> Q) -> Value<T, Q> {
        match self {
            Self::Is(value) => Value::Is(*value),
            Self::Of(entry) => Value::Of(rename(entry)),
        }
    }

    fn get(&self, look_up: impl Fn(&P) -> T) -> T {
        match self {
            Self::Is(value) => *value,
            Self::Of(entry) => look_up(entry),
        }
    }
}

impl<P> Default for Ownership<P> {
    fn default() -> Self {
        Self { uid: Value::Is(0), gid: Value::Is(0), if_setgid: None, setgid: Value::Is(false) }
    }
}

impl<P: Clone> Ownership<P> {
    /// That of a mounted entry.
    pub fn of(entry: &P) -> Self {
        let id = Value::Of(entry.clone());
        Self { uid: id.clone(), gid: id, if_setgid: None, setgid: Value::Of(entry.clone()) }
    }

    /// As in Linux, a setgid folder gives its group and its bit to what is made in it.
    pub fn handed_down(&self) -> Self {
        let if_setgid = self.setgid.source().or(self.if_setgid.as_ref()).cloned();
        match self.setgid {
            Value::Is(false) => Self::default(),
            _ => Self { uid: Value::Is(0), if_setgid, ..self.clone() },
        }
    }

    /// `None` leaves an id as it is.
    pub fn chown(&mut self, uid: Option<u32>, gid: Option<u32>) {
        if let Some(uid) = uid {
            self.uid = Value::Is(uid);
        }
        if let Some(gid) = gid {
            (self.gid, self.if_setgid) = (Value::Is(gid), None);
        }
    }

    pub fn take_ids_of(&mut self, other: &Self) {
        *self = Self { setgid: self.setgid.clone(), ..other.clone() };
    }

    pub fn set_setgid(&mut self, is_set: bool) {
        self.setgid = Value::Is(is_set);
    }

    /// As if no mounted folder were setgid.
    pub fn forget_mounted_folders(&mut self) {
        if self.if_setgid.take().is_some() {
            self.gid = Value::Is(0);
        }
        if self.setgid.source().is_some() {
            self.set_setgid(false);
        }
    }

    pub fn is_known(&self) -> bool {
        self.sources().next().is_none()
    }

    /// The mounted entry whose user it has.
    pub fn user_source(&self) -> Option<&P> {
        self.uid.source()
    }

    /// The mounted entries that it depends on.
    pub fn sources(&self) -> impl Iterator<Item = &P> {
        let Self { uid, gid, if_setgid, setgid } = self;
        [uid.source(), gid.source(), if_setgid.as_ref(), setgid.source()].into_iter().flatten()
    }

    pub fn map<Q>(&self, rename: impl Fn(&P) -> Q) -> Ownership<Q> {
        Ownership {
            uid: self.uid.map(&rename),
            gid: self.gid.map(&rename),
            if_setgid: self.if_setgid.as_ref().map(&rename),
            setgid: self.setgid.map(&rename),
        }
    }

    /// Writes it into `file`, given the attributes of its sources.
    pub fn resolve(&self, file: &mut FileAttributes, look_up: impl Fn(&P) -> FileAttributes) {
        let has_group = self.if_setgid.as_ref().is_none_or(|it| look_up(it).is_setgid());
        let gid = self.gid.get(|it| look_up(it).gid.unwrap_or(0));
        file.uid = Some(self.uid.get(|it| look_up(it).uid.unwrap_or(0)));
        file.gid = Some(if has_group { gid } else { 0 });
        // A bit that the step itself has set is on the disk, and so in `file` already.
        if self.setgid.source().is_some_and(|it| look_up(it).is_setgid()) {
            file.set_id |= SETGID;
        }
    }
}
