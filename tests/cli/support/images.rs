//! Reading the image that a target has left in `result/`, with no help from rdrv.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Project;

impl Project {
    pub fn manifest(&self, target: &str) -> Value {
        let index: Value =
            serde_json::from_str(&self.read(&format!("result/{target}/index.json"))).unwrap();
        serde_json::from_str(&self.read(&blob(target, &index["manifests"][0]))).unwrap()
    }

    /// The `config` object of its configuration.
    pub fn image_settings(&self, target: &str) -> Value {
        let text = self.read(&blob(target, &self.manifest(target)["config"]));
        serde_json::from_str::<Value>(&text).unwrap()["config"].take()
    }

    /// For each layer, what GNU tar says of each member: its mode and owner, the file that it is a
    /// hard link to, and the size of its capabilities.
    pub fn layer_listings(&self, target: &str) -> Vec<BTreeMap<String, String>> {
        let list = |layer| {
            let text = self.sh(&format!(
                "tar -tvv --numeric-owner --xattrs --xattrs-include '*' -f {}",
                blob(target, layer)
            ));
            let mut members: Vec<(String, String)> = Vec::new();
            for line in text.lines() {
                match &Vec::from_iter(line.split_whitespace())[..] {
                    ["x:", size, "security.capability"] => {
                        members.last_mut().unwrap().1 += &format!(" capability:{size}")
                    }
                    [mode, owner, _, _, _, name, rest @ ..] => {
                        let link =
                            rest.strip_prefix(&["link", "to"]).map(|it| format!(" = {}", it[0]));
                        let text = format!("{} {owner}{}", &mode[..10], link.unwrap_or_default());
                        members.push((name.trim_end_matches('/').to_owned(), text));
                    }
                    _ => panic!("{line}"),
                }
            }
            BTreeMap::from_iter(members)
        };
        self.manifest(target)["layers"].as_array().unwrap().iter().map(list).collect()
    }
}

fn blob(target: &str, descriptor: &Value) -> String {
    format!("result/{target}/blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"))
}
