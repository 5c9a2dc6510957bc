//! The local store: maintenance, faults and old formats.

mod chaos;
mod damage;
mod formats;
mod full_disk;
mod maintenance;
