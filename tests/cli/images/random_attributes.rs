//! Random scripts give an image the owners and modes that they give root's files on this machine.

use std::collections::BTreeMap;
use std::path::Path;

use super::renamed_attributes::{FILES, build_cases};
use crate::support::{require, sh};

const SCRIPTS: usize = 100;
const COMMANDS_PER_SCRIPT: usize = 15;

/// `FILE` and `DIR` exist, `ANY` is either, and `NEW` is a free path outside `DIR`.
const COMMANDS: [&str; 25] = [
    "touch NEW",
    "touch DIR/in",
    "mkdir -p NEW/sub; touch NEW/sub/file",
    "mkdir -m 2755 NEW",
    "rm FILE; touch FILE",
    "rm -r DIR; mkdir DIR",
    "chown 7 ANY",
    "chown --reference=FILE ANY",
    "chgrp GROUP ANY",
    "chgrp GROUP DIR",
    "chgrp -R GROUP DIR",
    "chmod g+s DIR",
    "chmod g-s DIR",
    "chmod 750 DIR",
    "chmod 00750 DIR",
    "mv FILE NEW",
    "mv DIR NEW",
    "cp FILE NEW",
    "cp -a FILE NEW",
    "cp -r DIR NEW",
    "sed -i s/a/b/ FILE",
    "install -d DIR",
    "install -d NEW/sub",
    "install -d -m 2770 -g GROUP NEW",
    "install -m 640 -g GROUP FILE NEW",
];

/// Makes up a script, and runs it in `folder` as it goes. The same `seed` gives the same script.
fn run_random_script(folder: &Path, seed: usize) -> String {
    let mut random = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
    let mut pick = |choices: &[&str]| {
        let mut byte = [0];
        random.fill(&mut byte);
        choices[usize::from(byte[0]) % choices.len()].to_owned()
    };
    let run = |script: &str| sh(folder, &format!("umask 022; {script}"));
    run(&format!("{FILES}; rm su"));
    let mut script = "rm su".to_owned();
    for index in 0..COMMANDS_PER_SCRIPT {
        let [folders, files] =
            ["d", "f"].map(|it| sh(folder, &format!("find * -type {it} | LC_ALL=C sort")));
        let [folders, files] = [&folders, &files].map(|it| Vec::from_iter(it.lines()));
        if files.is_empty() {
            break;
        }
        let (dir, file) = (pick(&folders), pick(&files));
        let outside = folders.iter().copied().filter(|it| !Path::new(it).starts_with(&dir));
        let new = format!("{}/new{index}", pick(&Vec::from_iter(outside.chain(["."]))));
        let command = pick(&COMMANDS)
            .replace("ANY", &pick(&["DIR", "FILE"]))
            .replace("GROUP", &pick(&["0", "9", "10"]))
            .replace("FILE", &file)
            .replace("DIR", &dir)
            .replace("NEW", &new);
        run(&command);
        script += &format!("; {command}");
    }
    script
}

#[test]
fn an_image_has_what_root_gets() {
    require!("root", "setcap");
    let real = tempfile::tempdir().unwrap();
    let scripts = Vec::from_iter((0..SCRIPTS).map(|index| {
        sh(real.path(), &format!("umask 022; mkdir -p w/{index}"));
        run_random_script(&real.path().join(format!("w/{index}")), index)
    }));
    let expected = sh(real.path(), r"find w -mindepth 2 -printf '%p %M %U/%G\n'");

    build_cases(&Vec::from_iter(scripts.iter().map(String::as_str)), |project| {
        let image = BTreeMap::from_iter(project.layer_listings("it").into_iter().flatten());
        for (path, attributes) in expected.lines().map(|it| it.split_once(' ').unwrap()) {
            let index: usize = path.split('/').nth(1).unwrap().parse().unwrap();
            assert_eq!(image[path], attributes, "{path} after: {}", scripts[index]);
        }
    });
}
