//! The `wheels` source, against indexes on loopback. `tests/real-sources` takes real ones from PyPI.

use std::path::PathBuf;

use crate::support::files::wheel;
use crate::support::http::{Server, response};
use crate::support::{LOCK, Project};

/// Two indexes. Like AMD's, `vendor/` lists no hashes. `public/` is pip's default index.
struct Indexes {
    project: Project,
    folder: PathBuf,
    server: Server,
}

impl Indexes {
    fn new(recipe: &str) -> Self {
        let mut project =
            Project::new(&format!("VENDOR = 'https://vendor.invalid/simple'\n{recipe}"));
        let folder = project.outside.join("indexes");
        let server = Server::of_folder(&folder);
        project.mirror(&[("https://vendor.invalid/simple/", &server.url("vendor/"))]);
        project.set_env("PIP_INDEX_URL", server.url("public"));
        Self { project, folder, server }
    }

    fn add(&self, index: &str, file: &str, requirements: &[&str], attributes: &str) {
        let fields = String::from_iter(requirements.iter().map(|it| {
            match ["Requires-", "Provides-"].iter().any(|field| it.starts_with(field)) {
                true => format!("{it}\n"),
                false => format!("Requires-Dist: {it}\n"),
            }
        }));
        let metadata = format!(
            "Metadata-Version: 2.1\n{fields}\nRequires-Dist: only-in-the-description {index} {file}"
        );
        self.project.write(&format!("../indexes/files/{index}/{file}"), wheel(&metadata));
        let hash = match index {
            "vendor" => String::new(),
            _ => format!(
                "#sha256={}",
                &self.project.sh(&format!("sha256sum < ../indexes/files/{index}/{file}"))[..64]
            ),
        };
        let page = format!(
            "../indexes/{index}/{}/index.html",
            file.split('-').next().unwrap().replace('_', "-")
        );
        let before = if self.project.has(&page) { self.project.read(&page) } else { String::new() };
        let href = format!("../../files/{index}/{}{hash}", file.replace('+', "%2B"));
        self.project
            .write(&page, format!("{before}<a href=\"{href}\" {attributes}>{file}</a><br>\n"));
    }

    fn pure(&self, index: &str, name_and_version: &str, requirements: &[&str]) {
        self.add(index, &format!("{name_and_version}-py3-none-any.whl"), requirements, "");
    }

    #[track_caller]
    fn gives(&self, target: &str) -> Vec<String> {
        self.project.realise(target);
        let names = self.project.listing(&format!("result/{target}"));
        names.iter().map(|name| name.replace("-py3-none-any.whl", "")).collect()
    }
}

#[test]
fn the_newest_versions_that_fit_the_python_and_each_other_win() {
    let it = Indexes::new(
        r#"targets = {"it": wheels(name = "it", python = "3.12", requirements = ["App[fast]<2.5  # why", "", "lib<3"])}"#,
    );
    it.pure("public", "app-2.0", &["lib>=3"]);
    it.pure(
        "public",
        "app-1.0",
        &[
            "lib>=1.0b1,!=2.1rc1",
            "old; python_version < '3.12'",
            "speed_up; extra == 'fast'",
            "docs; extra == 'docs'",
        ],
    );
    it.pure("public", "lib-3.0", &[]);
    it.add("public", "lib-2.9-py3-none-any.whl", &[], "data-requires-python='&gt;=3.13'");
    it.add("public", "lib-2.8-py3-none-any.whl", &[], "data-yanked");
    it.add("public", "lib-2.7.tar.gz", &[], "");
    it.pure("public", "lib-2.6rc1", &[]);
    it.pure("public", "lib-2.5", &["Requires-Python: >=3.13"]);
    it.pure("public", "lib-2.0-9", &[]);
    it.pure("public", "lib-2.0-10", &[]);
    for tags in [
        "cp311-cp311-linux_x86_64",
        "cp312-cp312-manylinux_2_28_x86_64",
        "cp312-cp312-win_amd64",
        "py3-none-any",
    ] {
        it.add("public", &format!("speed_up-1.0b1-{tags}.whl"), &[], "");
    }
    assert_eq!(
        it.gives("it"),
        ["app-1.0", "lib-2.0-10", "speed_up-1.0b1-cp312-cp312-manylinux_2_28_x86_64.whl"]
    );

    it.project.edit_recipe("<2.5", "==2.0");
    it.project.rdrv("plan it").exits(2).says(&[
        "no set of wheels satisfies",
        "app",
        "lib",
        "main.star:2",
    ]);
}

const STACK: &str = r#"
host = wheels(name = "host", python = "3.12", requirements = ["torch==2.12.0"], indexes = {"torch": VENDOR, "rocm*": VENDOR}, sdists = ["rocm"], overrides = {"rocm": "==10.1"})
targets = {"host": host, "device": wheels(name = "device", on = host, requirements = ["torch[device-gfx1201]", "numpy"])}
"#;

fn with_stack() -> Indexes {
    let it = Indexes::new(STACK);
    for version in ["2.12.0+rocm7.15.0a20260728", "2.12.0+rocm10.1.0a20260807"] {
        it.pure(
            "vendor",
            &format!("torch-{version}"),
            &["rocm[libraries]==99", "numpy", "rocm-family; extra == 'device-gfx1201'"],
        );
    }
    it.add("vendor", "rocm-10.1.tar.gz", &[], "");
    it.pure("vendor", "rocm_family-1", &[]);
    it.pure("vendor", "numpy-9", &[]);
    for placeholder in ["torch-2.12.0", "rocm-10.1", "rocm_family-99", "numpy-2"] {
        it.pure("public", placeholder, &[]);
    }
    it
}

#[test]
fn a_name_comes_only_from_its_own_index_and_sets_build_on_each_other() {
    let it = with_stack();
    assert_eq!(
        it.gives("host"),
        ["numpy-2", "rocm-10.1.tar.gz", "torch-2.12.0+rocm10.1.0a20260807"]
    );
    std::fs::remove_dir_all(it.folder.join("public/numpy")).unwrap();
    it.pure("public", "numpy-3", &[]);
    assert_eq!(it.gives("device"), ["rocm_family-1"]);
    let requests = it.server.requests().concat();
    assert!(
        !requests.contains("public/rocm")
            && !requests.contains("public/torch")
            && !requests.contains("vendor/numpy")
    );
    assert_eq!(requests.matches("GET /files/vendor/torch-").count(), 1);

    let (lock, sum) = (it.project.read(LOCK), it.project.sh("sha256sum result/host/torch-*"));
    assert!(lock.contains(&sum[..64]) && !lock.contains("127.0.0.1"), "{lock}");
    assert_eq!(it.project.rdrv("update host").succeeds().stdout, "updated host/numpy 2 -> 3\n");

    std::fs::remove_dir_all(it.folder.join("vendor/rocm-family")).unwrap();
    it.project
        .rdrv("update device")
        .exits(2)
        .says(&["needs rocm-family, and its index has no such wheel"]);
}

#[test]
fn a_changed_or_missing_locked_wheel_is_named() {
    let it = with_stack();
    it.project.rdrv("plan host").succeeds();
    it.project.write("../indexes/files/vendor/rocm-10.1.tar.gz", "other");
    it.project
        .rdrv("realise host --store b")
        .exits(1)
        .says(&["wrong checksum", "rocm-10.1.tar.gz"]);
    it.project.write("../indexes/vendor/rocm/index.html", "<html></html>");
    it.project
        .rdrv("realise host --store b")
        .exits(1)
        .says(&["no longer lists `rocm-10.1.tar.gz`"]);
    it.project.realise("host --offline --store store").built(&[]);
}

#[test]
fn an_index_that_is_down_changes_no_choice() {
    let it = Indexes::new(
        r#"
def tier():
    found = wheel_versions("torch", "3.12", index = VENDOR)
    return {"tier": "wheel", "version": found[-1]} if found else {"tier": "source", "version": None}

def it():
    choose("torch", tier)
    return local("derivations")

targets = {"it": it}"#,
    );
    it.project.rdrv("plan it").succeeds().says(&["chosen   torch: tier=source version=none\n"]);
    it.pure("vendor", "torch-2.12.0+rocm10.1.0", &[]);
    it.pure("vendor", "torch-2.12.0+rocm7.15.0", &[]);
    it.project.rdrv("update torch").succeeds().says(&["-> tier=wheel version=2.12.0+rocm10.1.0"]);
    let lock = it.project.read(LOCK);
    assert!(!lock.contains("rocm7"), "{lock}");

    let down = Server::start(|_, _| response("503 Service Unavailable", ""));
    it.project.mirror(&[("https://vendor.invalid/", &down.url(""))]);
    it.project.rdrv("update").exits(1).says(&["cannot lock `versions:torch`", "503"]);
    let proxy = Server::serving("upstream connect error");
    it.project.mirror(&[("https://vendor.invalid/", &proxy.url(""))]);
    it.project.rdrv("update").exits(1).says(&["is not a web page"]);
    it.project.mirror(&[("https://vendor.invalid/", "file:///not-mounted/")]);
    it.project.rdrv("update").exits(1).says(&["/not-mounted"]);
    assert_eq!(it.project.read(LOCK), lock);
    let plan = it.project.rdrv("plan it --json --locked --offline").succeeds().json();
    assert_eq!(plan["choices"]["torch"]["tier"], "wheel");
}

#[test]
fn update_keeps_what_a_build_for_several_arches_needs() {
    let it = Indexes::new(
        r#"targets = {"it": lambda arch: wheels(name = "it", python = "3.12", requirements = arch.split(";"))}"#,
    );
    it.project.write("derivations/tracks/default.toml", "arches = ['gfx942', 'gfx950']");
    ["gfx942-1", "gfx950-1"].iter().for_each(|wheel| it.pure("public", wheel, &[]));
    it.gives("it.gfx942+gfx950");
    it.pure("public", "gfx950-2", &[]);
    it.project.rdrv("update").succeeds();
    it.project.rdrv("plan it.gfx942+gfx950 --locked").succeeds();
    assert_eq!(it.gives("it.gfx942+gfx950"), ["gfx942-1", "gfx950-2"]);
}

fn asking(arguments: &str) -> Indexes {
    Indexes::new(&format!("targets = {{'it': wheels('it', python = '3.12', {arguments})}}"))
}

#[test]
fn a_version_without_a_requested_extra_is_skipped() {
    let it = asking("requirements = ['app', 'Torch[Device_GFX900]']");
    it.pure("public", "app-1", &["sdk[libraries,empty]"]);
    it.pure("public", "torch-1", &["kernels; extra == 'device.gfx900'"]);
    it.pure("public", "torch-2", &["other; extra == 'device-gfx1201'"]);
    it.pure("public", "sdk-1", &["Provides-Extra: Empty", "blas; extra == 'libraries'"]);
    it.pure("public", "sdk-2", &["Provides-Extra: empty"]);
    ["kernels-1", "blas-1"].iter().for_each(|wheel| it.pure("public", wheel, &[]));
    assert_eq!(it.gives("it"), ["app-1", "blas-1", "kernels-1", "sdk-1", "torch-1"]);

    it.project.edit_recipe("python =", "overrides = {'sdk': '==2'}, python =");
    it.project.rdrv("plan it").exits(2).says(&["the extra `libraries`", "`provided`"]);
    it.project.edit_recipe("python =", "provided = ['SDK[Libraries]'], python =");
    assert_eq!(it.gives("it"), ["app-1", "kernels-1", "sdk-2", "torch-1"]);
}

#[test]
fn an_extra_that_the_set_below_or_a_source_archive_cannot_give_is_an_error() {
    let it = with_stack();
    it.project.edit_recipe("device-gfx1201", "device-gfx900");
    it.project.rdrv("plan device").exits(2).says(&["the extra `device-gfx900`"]);
    it.project.edit_recipe("torch[device-gfx900]", "rocm[devel]");
    it.project.rdrv("plan device").exits(2).says(&["the extra `devel` of a source archive"]);
}

#[test]
fn a_lock_that_lacks_an_extra_is_refused() {
    let it = with_stack();
    it.gives("device");
    for file in [LOCK, "derivations/main.star"] {
        it.project.edit(file, "device-gfx1201", "device-gfx900");
    }
    let run = it.project.rdrv("realise device --locked --offline").exits(1);
    run.says(&["has no extra `device-gfx900`", "rdrv update"]);
}

#[test]
fn legacy_requirements_are_parsed_and_unparsable_versions_are_skipped() {
    let it = asking("requirements = ['app', 'tool'], sdists = ['tool']");
    it.pure("public", "app-1", &["lib (>=1.4.*<3,)"]);
    it.pure("public", "app-2", &["lib (at least 2)"]);
    it.pure("public", "app-3", &["Requires-Python: >=3.13.*"]);
    it.add("public", "app-4-py3-none-any.whl", &[], "data-requires-python='&gt;=3.13.*'");
    it.pure("public", "app-5-beta", &[]);
    ["lib-1.3", "lib-2", "lib-3", "lib-2004d"]
        .iter()
        .for_each(|wheel| it.pure("public", wheel, &[]));
    it.add("public", "tool-1.0-1.tar.bz2", &[], "");
    assert_eq!(it.gives("it"), ["app-1", "lib-2", "tool-1.0-1.tar.bz2"]);
    it.project.edit_recipe("'app'", "'app==2'");
    it.project.rdrv("plan it").exits(2).says(&["`lib (at least 2)`"]);
}

#[test]
fn links_are_relative_to_the_first_base_of_their_page() {
    let it = asking("requirements = ['app']");
    it.pure("public", "app-1", &[]);
    let anchor = "<a href='app-1-py3-none-any.whl'>app</a>";
    for base in ["../../files/public/", "/files/public/page", &it.server.url("files/public/")] {
        let head = format!("<base target=_top><BASE HREF=\"{base}\"><base href='/other/'>");
        it.project.write("../indexes/public/app/index.html", head + anchor);
        it.project.sh("rm -rf store derivations/tracks");
        assert_eq!(it.gives("it"), ["app-1"]);
    }
}

#[test]
fn metadata_that_does_not_match_its_hash_is_ignored() {
    let it = asking("requirements = ['app']");
    let claim = format!("data-core-metadata='sha256={}'", "ab".repeat(32));
    it.add("public", "app-1-py3-none-any.whl", &["lib"], &claim);
    it.pure("public", "lib-1", &[]);
    it.project.write(
        "../indexes/files/public/app-1-py3-none-any.whl.metadata",
        "Metadata-Version: 2.1\n",
    );
    assert_eq!(it.gives("it"), ["app-1", "lib-1"]);
}

#[test]
fn a_source_archive_is_locked_by_name_and_version_and_unpacked() {
    let indexes = Indexes::new(
        "targets = {'it': pypi_source('My_Tool', setting('version', '1.0')), 'vendor': pypi_source('my-tool', '1.0', index = VENDOR)}",
    );
    let project = &indexes.project;
    let publish = |index: &str, text: &str| {
        project.write("../my_tool-1.0/setup.py", text);
        project.sh(&format!("mkdir -p ../indexes/{index}/my-tool; tar -C .. -czf ../indexes/{index}/my-tool/my_tool-1.0.tar.gz my_tool-1.0"));
        project.write(
            &format!("../indexes/{index}/my-tool/index.html"),
            "<a href='my_tool-1.0.tar.gz'>a</a>",
        );
    };
    publish("public", "public");
    publish("vendor", "vendor");
    indexes.pure("public", "my_tool-2.0", &[]);
    project.realise("it vendor");
    assert_eq!(
        ["it", "vendor"].map(|it| project.read(&format!("result/{it}/setup.py"))),
        ["public", "vendor"]
    );
    assert!(!project.read(LOCK).contains("127.0.0.1"));
    project
        .rdrv("realise it --set version=2.0")
        .exits(2)
        .says(&["no source archive of `my-tool 2.0`", "main.star:2"]);

    publish("public", "replaced");
    project.rdrv("realise it --store ../other --locked").exits(1).says(&["wrong checksum"]);
    project.rdrv("update my-tool").succeeds().says(&["updated my_tool-1.0.tar.gz"]);
    project.realise("it");
    assert_eq!(project.read("result/it/setup.py"), "replaced");
}
