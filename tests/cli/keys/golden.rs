//! Hashes that stores and caches in the field depend on. If one of these has to change, raise the
//! version of that kind of step, so that old and new results cannot be confused.

use crate::support::Project;

#[test]
fn keys_and_trees() {
    let project = Project::new(
        r#"
files = local("files")
kernels = for_arch(files, "gfx900")
tools = select(files, ["bin"], into = "usr")
targets = {
    "image": image(name = "image", layers = [kernels, tools], arch = "gfx900", env = {"A": "1"}, labels = {"b": "2"}),
    "build": derivation(
        name = "build",
        base = files,
        src = files,
        patches = ["fix.patch"],
        inputs = {"data": files},
        arch = "gfx950;gfx942",
        flags = {"B": "é\n", "A": "1"},
        run = {"configure": "true", "make": "false"},
        capture = "/opt/rocm/",
    ),
    "url": url("https://example.org/data.tar.gz", sha256 = "ab" * 32, unpack = True),
}
"#,
    );
    project.write("fix.patch", "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+new\n");
    project.write("files/bin/tool", "#!/bin/sh\n");
    project.write("files/k_gfx900.co", "900");
    project.write("files/k_gfx906.co", "906");
    project.sh("chmod +x files/bin/tool; ln -s bin/tool files/link; mkdir files/empty");

    project.realise("image");
    let mut lines = String::new();
    for step in
        project.rdrv("plan --json image build url").succeeds().json()["steps"].as_array().unwrap()
    {
        let key = step["key"].as_str().unwrap();
        lines += &format!("{}\n  key  {key}\n", step["name"].as_str().unwrap());
        if step["status"] == "present" {
            let record: serde_json::Value =
                serde_json::from_str(&project.read(&format!("store/records/{key}"))).unwrap();
            lines += &format!("  tree {}\n", record["tree"].as_str().unwrap());
        }
    }
    insta::assert_snapshot!(lines);
}

/// Worked out from `docs/formats.md` alone, with nothing of rdrv's but BLAKE3.
#[test]
fn hashes_follow_from_the_documented_formats() {
    let project = Project::new("targets = {\"files\": local(\"files\")}");
    project.write("files/a/b", "text");
    let hash = |text: &str| blake3::hash(text.as_bytes()).to_string();
    let tree = hash(&format!("rdrv tree 1\0a\0d 755\0a/b\0f 644 4 {}\0", hash("text")));
    let key = hash(&format!(r#"{{"kind":"local","tree":"{tree}","version":1}}"#));
    let run = project.realise("files");
    assert_eq!((run.tree(), run.json()["steps"][0]["key"].as_str().unwrap()), (tree, key.as_str()));
}
