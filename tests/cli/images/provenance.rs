//! The SBOM, and what `push` publishes beside an image.

use serde_json::Value;

use crate::support::git::{Forge, HOST};
use crate::support::http::Server;
use crate::support::servers::Daemon;
use crate::support::{LOCK, find_tool, project, require};

#[test]
fn the_sbom_is_valid_and_is_pushed_with_the_graph_the_lock_and_the_report() {
    require!("pyspdxtools", "git", "docker-registry", "htpasswd", "skopeo");
    let project = project!(&format!(
        r#"
app = derivation(name = "app", base = BASE, src = git("{HOST}app.git", "main"), inputs = {{"tool": url("https://files.test/a tool")}}, run = "cp file /out")
targets = {{"it": image(name = "it", layers = [BASE, app], components = {{}})}}"#
    ));
    let (forge, files) = (Forge::for_project(&project), Server::serving("tool"));
    project.mirror(&[(HOST, &forge.server.url("")), ("https://files.test/", &files.url(""))]);
    let commit = forge.commit("app", "echo 1 > file");
    project.realise("it");
    project
        .sh(&format!("'{}' -i result/it.spdx.json", find_tool("pyspdxtools").unwrap().display()));

    let text = project.read("result/it.spdx.json");
    let sbom: Value = serde_json::from_str(&text).unwrap();
    let name = |id: &Value| {
        sbom["packages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["SPDXID"] == *id)
            .map_or("", |it| it["name"].as_str().unwrap())
    };
    let relations = sbom["relationships"].as_array().unwrap().iter();
    let relations = relations.map(|it| {
        format!(
            "{} {} {}\n",
            name(&it["spdxElementId"]),
            it["relationshipType"],
            name(&it["relatedSpdxElement"])
        )
    });
    insta::assert_snapshot!(String::from_iter(std::collections::BTreeSet::from_iter(relations)), @r#"
     "DESCRIBES" it
    a tool "BUILD_DEPENDENCY_OF" it
    app "BUILD_DEPENDENCY_OF" it
    app "GENERATED_FROM" app
    it "CONTAINS" app
    it "CONTAINS" rootfs
    "#);
    assert!(
        text.contains(&commit)
            && text.contains("https://files.test/a%20tool")
            && !text.contains("127.0.0.1"),
        "{text}"
    );

    let registry = Daemon::registry(&project, true);
    let repository = format!("127.0.0.1:{}/stack", registry.port);
    let pushed = project.rdrv(&format!("push it {repository} --json")).succeeds().json();
    project.rdrv(&format!("push it {repository}")).succeeds();
    let tag = pushed["images"][0]["digest"].as_str().unwrap().replace(':', "-");
    let skopeo = |line: &str| {
        project.sh(&format!(
            "REGISTRY_AUTH_FILE=../home/.docker/config.json skopeo --insecure-policy {line}"
        ))
    };
    let document = |suffix: &str| {
        skopeo(&format!(
            "copy -q --src-tls-verify=false docker://{repository}:{tag}.{suffix} dir:../{suffix}"
        ));
        let manifest: Value =
            serde_json::from_str(&project.read(&format!("../{suffix}/manifest.json"))).unwrap();
        assert_eq!(manifest["subject"]["digest"], pushed["images"][0]["digest"]);
        project.read(&format!(
            "../{suffix}/{}",
            &manifest["layers"][0]["digest"].as_str().unwrap()[7..]
        ))
    };
    assert_eq!(document("sbom"), text);
    assert_eq!(document("lock"), project.read(LOCK));
    assert!(
        document("graph").contains("cp file /out") && document("report").contains("\"faults\": []")
    );
    let index: Value = serde_json::from_str(&skopeo(&format!(
        "inspect --raw --tls-verify=false docker://{repository}:{tag}"
    )))
    .unwrap();
    assert_eq!(index["manifests"].as_array().unwrap().len(), 4);

    // A new commit with the same files is in the SBOM, and in no key.
    let commit = forge.commit("app", "true");
    project.rdrv("update").succeeds();
    project.realise("it").built(&[]);
    assert!(project.read("result/it.spdx.json").contains(&commit));
}
