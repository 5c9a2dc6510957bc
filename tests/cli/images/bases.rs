//! `image(base = ...)`, on a built image and on a registry's, and Docker's limit on layers.

use serde_json::{Value, json};

use crate::support::servers::{Daemon, PASSWORD};
use crate::support::{Project, project, require};

const RECIPE: &str = r#"
home = derivation(name = "home", base = BASE, capture = "/", run = """
    mkdir -p /home/app /etc; chown 1000:1000 /home/app; chmod 700 /home/app; echo app:x:1000:1000::/home/app: > /etc/passwd
""")
parent = image(
    name = "parent", arch = "gfx900", layers = [BASE, home], env = {"KEPT": "1", "CHANGED": "old"}, labels = {"team": "a"},
    entrypoint = ["echo"], cmd = ["parent"], user = "app", workdir = "/home", ports = [80],
)

def child(base, **more):
    note = derivation(name = "note", base = base, run = "mkdir -p /out/home/app; cat /etc/passwd > /out/home/app/note")
    return image(name = "child", base = base, layers = [note], env = {"CHANGED": "new"}, workdir = "app", ports = [81], **more)

def userless(base):
    emptied = derivation(name = "emptied", base = base, capture = "/", run = ": > /etc/passwd")
    return image(name = "userless", base = base, layers = [emptied])

targets = {"parent": parent, "child": child(parent)}
"#;

fn layers(project: &Project, target: &str) -> Vec<Value> {
    project.manifest(target)["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["digest"].clone())
        .collect()
}

#[track_caller]
fn assert_is_child(project: &Project, target: &str) {
    assert_eq!(layers(project, target)[..2], layers(project, "parent"));
    let settings = project.image_settings(target);
    assert_eq!(settings["Env"].as_array().unwrap()[..2], ["CHANGED=new", "KEPT=1"]);
    assert_eq!(settings["Labels"], json!({"rdrv.arch": "gfx900", "team": "a"}));
    assert_eq!(settings["ExposedPorts"], json!({"80/tcp": {}, "81/tcp": {}}));
    assert_eq!(
        [&settings["User"], &settings["WorkingDir"], &settings["Cmd"][0]],
        ["app", "/home/app", "parent"]
    );
    assert_eq!(project.layer_listings(target)[2]["home/app"], "drwx------ 1000/1000");
    let script = format!("run --entrypoint sh {target} -- -c id${{IFS}}-u;cat<note");
    assert_eq!(project.rdrv(&script).succeeds().stdout, "1000\napp:x:1000:1000::/home/app:\n");
}

#[test]
fn a_child_has_its_bases_layers_and_settings_and_two_stores_agree() {
    let project = project!(RECIPE);
    let first = project.realise("child").tree();
    project.realise("parent");
    assert_is_child(&project, "child");
    assert_eq!(project.realise("child --store ../second").tree(), first);

    project.edit_recipe("child(parent)", r#"child(parent, entrypoint = ["true"])"#);
    project.realise("child");
    assert_eq!(project.image_settings("child")["Cmd"], Value::Null);
}

#[test]
fn a_registrys_image_is_a_base_too_and_a_child_uploads_only_its_own_layer() {
    require!("docker-registry", "htpasswd", "skopeo");
    let project = project!(RECIPE);
    let registry = Daemon::registry(&project, true);
    let repository = format!("127.0.0.1:{}/team/app", registry.port);
    let push = |target: &str| {
        let run =
            project.rdrv(&format!("push {target} {repository} --tag {target} --json")).succeeds();
        run.json()["images"][0]["bytes"].as_u64().unwrap()
    };
    assert!(push("parent") > 500_000 && push("child") < 2_000);

    // In Docker's own format, as most registries' images are.
    project.sh(&format!(
        "skopeo --insecure-policy copy --format v2s2 --src-tls-verify=false --dest-tls-verify=false \
         --src-creds me:{PASSWORD} --dest-creds me:{PASSWORD} docker://{repository}:parent docker://{repository}:docker"
    ));
    project.edit_recipe(
        "targets = {",
        &format!(
            r#"pulled = oci("{repository}:docker")
targets = {{"pulled": child(pulled), "other": child(pulled, arch = "gfx1201"), "userless": userless(pulled),
    "compile": derivation(name = "compile", base = BASE, run = "cc main.c"), "#
        ),
    );
    let tree = project.realise("pulled").tree();
    project.realise("parent");
    assert_is_child(&project, "pulled");
    assert_eq!(
        project.manifest("pulled")["layers"][0]["mediaType"],
        "application/vnd.oci.image.layer.v1.tar+gzip"
    );
    assert!(push("pulled") < 2_000);
    let run = project.rdrv("realise other compile --store ../third --json").exits(1);
    assert!(run.steps("skipped").contains(&"compile".to_owned()), "{}", run.stderr);
    run.says(&["the image is for gfx1201, and its base for gfx900"]);

    project.rdrv("realise userless").exits(1).says(&["`/etc/passwd` has no `app`"]);

    project.rdrv("freeze pulled --output ../pulled.rdrv").succeeds();
    drop(registry);
    assert_eq!(project.realise("pulled --from ../pulled.rdrv --store ../second").tree(), tree);
}

#[test]
fn a_child_must_keep_its_bases_user_and_can_build_on_its_variables_and_folder() {
    let project = project!(RECIPE);
    project.edit_recipe(
        "targets = {",
        r#"next = image(name = "next", base = parent, workdir = "../srv/./x", entrypoint = ["sh", "-c", "echo $PWD $KEPT"], env = {"KEPT": oci_env(parent)["KEPT"] + "2"})
targets = {"next": next, "userless": userless(parent), "#,
    );
    project.rdrv("realise userless").exits(1).says(&["`/etc/passwd` has no `app`"]);
    assert_eq!(project.rdrv("run next").succeeds().stdout, "/srv/x 12\n");
    project.realise("next");
    assert_eq!(project.image_settings("next")["WorkingDir"], "/srv/x");
}

#[test]
fn a_child_must_keep_its_bases_components_working() {
    require!("cc");
    let project = project!(
        r#"
parent = image(name = "parent", arch = "gfx900", layers = [BASE], components = {"rocBLAS": "gpu"})
damage = derivation(name = "damage", base = parent, capture = "/", run = "rm /usr/lib/*/libamdhip64*")
targets = {"it": image(name = "it", base = parent, layers = [damage])}"#
    );
    project.add_rocm();
    project.rdrv("realise it").exits(1).says(&["rocBLAS", "it needs libamdhip64.so.7"]);
}

#[test]
fn layers_beyond_dockers_limit_are_joined_with_their_deletions() {
    let project = project!(
        r#"
parent = image(name = "parent", layers = [BASE])
copies = [select(BASE, "bin/sh", into = "/copy%d" % it) for it in range(125)]
gone = derivation(name = "gone", base = parent, capture = "/", run = "rm /bin/vi")
full = image(name = "full", base = parent, layers = copies[:1] + [gone] + copies[1:])
targets = {"full": full, "more": lambda: image(name = "more", base = full, layers = [gone])}"#
    );
    project.realise("full");
    let listings = project.layer_listings("full");
    assert_eq!(listings.len(), 125);
    assert!(
        ["copy0/bin/sh", "bin/.wh.vi", "copy1/bin/sh"]
            .iter()
            .all(|it| listings[1].contains_key(*it))
    );
    project.rdrv("realise more").exits(2).says(&["the base has 125 layers already"]);
}
