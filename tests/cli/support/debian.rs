//! A small signed Debian archive, made with Debian's own tools and served on loopback.

use std::path::PathBuf;

use super::http::Server;
use super::{Project, sh};

pub struct Archive {
    pub folder: PathBuf,
    pub server: Server,
}

impl Archive {
    /// Makes it the project's mirror.
    pub fn for_project(project: &mut Project) -> Self {
        let folder = project.outside.join("archive");
        std::fs::create_dir(&folder).unwrap();
        let server = Server::of_folder(&folder);
        project.set_env("RDRV_DEBIAN_SNAPSHOT", server.url("snapshot"));
        project.set_env("RDRV_DEBIAN_MIRROR", server.url(""));
        project.set_env("RDRV_DEBIAN_KEYRING", folder.join("keyring.gpg").display().to_string());
        let archive = Self { folder, server };
        archive.make_key("keyring.gpg");
        archive
    }

    /// Replaces the signing key, and writes its public half to `keyring`.
    pub fn make_key(&self, keyring: &str) {
        sh(&self.folder, &format!(
            "rm -rf keys; mkdir -m 700 keys; export GNUPGHOME=$PWD/keys
            gpg --batch --quiet --passphrase '' --quick-generate-key 'Test archive' ed25519 sign never
            gpg --export > {keyring}; gpgconf --kill gpg-agent"
        ));
    }

    /// Adds a package that holds `/usr/share/NAME/version`, in place of any other version.
    pub fn add(&self, suite: &str, name: &str, version: &str, fields: &str) {
        sh(&self.folder, &format!(
            "rm -rf package pool/{suite}/{name}_*; mkdir -p package/DEBIAN package/usr/share/{name} pool/{suite}
            echo '{version}' > package/usr/share/{name}/version
            printf 'Package: {name}\\nVersion: {version}\\nArchitecture: amd64\\nMaintainer: rdrv\\nDescription: test\\n{fields}' \
                > package/DEBIAN/control
            chmod -R u=rwX,go=rX package; dpkg-deb --build --root-owner-group package pool/{suite}"
        ));
    }

    /// Writes and signs a suite's lists. `fields` go into its Release file.
    pub fn publish(&self, suite: &str, fields: &str) {
        sh(&self.folder, &format!(
            "rm -rf dists/{suite}; mkdir -p dists/{suite}/main/binary-amd64; export GNUPGHOME=$PWD/keys
            apt-ftparchive packages pool/{suite} > dists/{suite}/main/binary-amd64/Packages
            mkdir dists/{suite}/main/source; apt-ftparchive sources pool/{suite} > dists/{suite}/main/source/Sources
            printf 'Suite: {suite}\\nComponents: main\\nArchitectures: amd64\\n{fields}' > Release
            apt-ftparchive release dists/{suite} >> Release
            gpg --batch --quiet --clearsign --output dists/{suite}/InRelease Release; gpgconf --kill gpg-agent"
        ));
    }

    /// The file names of the packages that have been asked for, sorted.
    pub fn downloads(&self) -> Vec<String> {
        let requests = self.server.requests();
        let paths = requests
            .iter()
            .filter_map(|head| head.split(' ').nth(1))
            .filter(|path| path.ends_with(".deb"));
        let mut names: Vec<_> =
            paths.map(|path| path.rsplit('/').next().unwrap().replace("_amd64.deb", "")).collect();
        names.sort();
        names
    }
}
