//! `import rockbuilder`. What it writes is built here on busybox; `tests/real-rockbuilder` uses ROCm.

use crate::support::files::{ENCODINGS, wheel};
use crate::support::git::{Forge, HOST};
use crate::support::http::Server;
use crate::support::{Project, Run, project, require};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures/rockbuilder");
const DEMO: &str = "import rockbuilder ../rb/apps/demo.apps";

/// An empty folder, with a checkout of RockBuilder beside it.
fn beside_demo() -> Project {
    let project = Project::empty();
    project.sh(&format!("cp -r '{FIXTURES}' ../rb"));
    project
}

fn recipes(project: &Project) -> String {
    let show = |name: &String| {
        format!("==> {name}\n{}", project.read(&format!("derivations/imported/{name}")))
    };
    Vec::from_iter(project.listing("derivations/imported").iter().map(show)).join("\n")
}

fn import(project: &Project, name: &str, keys: &str) -> Run {
    project.write(&format!("../rb/apps/{name}.cfg"), format!("[app_info]\n{keys}"));
    project.rdrv(&format!("import rockbuilder ../rb/apps/{name}.cfg --force"))
}

/// A project whose SDK is busybox, with a `python3`, a `pip` and a `cmake` that log their calls.
fn with_stand_in_sdk(project: Project) -> Project {
    let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/derivations");
    let names = "rockbuilder* apt.star ccache.star helpers.star";
    project.sh(&format!("to=$PWD/derivations; cd '{shipped}'; cp -r {names} \"$to\""));
    // The engine asks a base for ccache, and these applications compile nothing.
    project.edit("derivations/rockbuilder.star", "compiler_cache = True", "compiler_cache = False");
    project.write(
        "derivations/sdk.star",
        "def sdk(arch, packages, name):\n    return struct(base = [local('rootfs')], flags = {'PATH': '/bin'}, python = '3.12')",
    );
    project.write("derivations/tracks/default.toml", "rockbuilder_tools = []");
    project.sh(
        r#"mkdir -p rootfs/opt; cd rootfs/bin
        for tool in cmake make pip python3; do
            printf '#!/bin/sh\n[ "$2" != venv ] || exec mkdir -p "$3"\necho "$PWD: %s $*" >> /opt/log\n' $tool > $tool
            chmod +x $tool
        done"#,
    );
    project
}

#[test]
fn a_list_becomes_a_project_with_a_target_for_each_application() {
    let project = beside_demo();
    let run = project.rdrv(DEMO).succeeds();
    let main = project.read("derivations/main.star");
    let added = &main[main.find("load(\"imported/").unwrap()..];
    insta::assert_snapshot!(format!(
        "{}{}\n{added}\n{}",
        run.stdout,
        run.stderr,
        recipes(&project)
    ));
    project.sh("diff -r ../rb/changes/patches/saxpy/v1.0 patches/saxpy/v1.0");
    for track in ["debian", "release"] {
        project.rdrv(&format!("list --track {track}")).succeeds().says(&[
            "  demo.<arch>",
            "  pysaxpy.<arch>",
            "  final.<arch>",
            "saxpy_version = \"v1.0\"",
        ]);
    }
}

#[test]
fn files_saved_on_windows_import_the_same() {
    let plain = beside_demo();
    let expected = (plain.rdrv(DEMO).succeeds().stderr, recipes(&plain));
    for encode in ENCODINGS {
        let project = beside_demo();
        project.edit("../rb/apps/demo.apps", "    saxpy", "    apps\\saxpy.cfg");
        for name in project.listing("../rb/apps") {
            let path = format!("../rb/apps/{name}");
            let text = project.read(&path).trim_end().replace('\n', "\r\n");
            project.write(&path, encode(&format!("\u{feff}{text}")));
        }
        assert_eq!((project.rdrv(DEMO).succeeds().stderr, recipes(&project)), expected);
    }
}

#[test]
fn a_users_own_changes_replace_those_of_the_same_version() {
    let mut project = beside_demo();
    project.write("../rb/changes/patches/saxpy/v2/saxpy/base/theirs.patch", "");
    project.write("../own/patches/saxpy/v1.0/saxpy/base/own.patch", "");
    project.write("../own/files/saxpy/v1.0/saxpy/own.h", "");
    project
        .rdrv(&format!("{DEMO} --changes ../none"))
        .exits(2)
        .says(&["`../none` is not a folder"]);
    project.set_env("RCB__USER_CHANGES_ROOT_DIR", "../own");
    project.rdrv(DEMO).succeeds();
    assert_eq!(
        Vec::from_iter(project.sh("cd patches/saxpy; find . -type f | sort").lines()),
        ["./files/v1.0/own.h", "./v1.0/saxpy/base/own.patch", "./v2/saxpy/base/theirs.patch"]
    );
}

#[test]
fn nothing_is_overwritten_without_force() {
    let project = beside_demo();
    project.rdrv(DEMO).succeeds();
    let (first, main) = (recipes(&project), project.read("derivations/main.star"));
    assert_eq!(project.rdrv(DEMO).succeeds().stdout, "");

    project.edit("derivations/imported/saxpy.cfg.star", "Release", "Debug");
    project.sh("rm derivations/imported/prelude.cfg.star");
    project.rdrv(DEMO).exits(2).says(&["`derivations/imported/saxpy.cfg.star`", "--force"]);
    assert!(project.read("derivations/imported/saxpy.cfg.star").contains("Debug"));
    assert!(!project.has("derivations/imported/prelude.cfg.star"));
    project.rdrv("import rockbuilder ../rb/apps/prelude.cfg").exits(2).says(&["cannot find"]);

    project.write("patches/saxpy/v1.0/saxpy/base/0002-own.patch", "");
    project.rdrv(&format!("{DEMO} --force")).succeeds().says(&["0002-own.patch` is not among"]);
    assert_eq!((recipes(&project), project.read("derivations/main.star")), (first, main));
}

#[test]
fn imported_names_never_replace_the_projects_targets_or_settings() {
    let project = beside_demo();
    project.rdrv(DEMO).succeeds();
    let targets =
        |line: &str| project.rdrv(&format!("{line} --json")).succeeds().json()["targets"].clone();
    project.write("../rb/apps/final.apps", "[apps]\napp_list = saxpy");
    for _ in 0..2 {
        let names = targets("import rockbuilder ../rb/apps/final.apps");
        assert_eq!(names, serde_json::json!(["final-apps", "final-apps-image", "final-saxpy"]));
    }

    let listed = project.rdrv("list --json --track release").succeeds().json();
    let names = listed["settings"].as_array().unwrap().iter().filter_map(|it| it["name"].as_str());
    let stems = Vec::from_iter(
        names.filter_map(|it| it.strip_suffix("_version")).filter(|it| !it.contains("saxpy")),
    );
    assert!(stems.contains(&"rocm"), "{stems:?}");
    for stem in &stems {
        project.write(&format!("../rb/apps/{stem}.cfg"), "[app_info]\nAPP_VERSION = 1");
    }
    project.write("../rb/apps/more.apps", format!("[apps]\napp_list = {}", stems.join("\n ")));
    let run = project.rdrv("import rockbuilder ../rb/apps/more.apps --json").succeeds();
    let renamed = Vec::from_iter(stems.iter().map(|it| format!("{it}_app_version")));
    assert_eq!(run.json()["settings"], serde_json::json!(renamed));
}

#[test]
fn what_does_not_carry_over_is_reported_by_file_and_line() {
    let project = Project::empty();
    let patches = "../rb/changes/patches/odd/main/odd";
    project.write(&format!("{patches}/base/1.patch"), "+++ b/needs.txt\n+Subproject commit 1234\n");
    project.write(&format!("{patches}/todo/2.patch"), "");
    let run = import(
        &project,
        "odd",
        r#"version = 2
REPO_URL = git@example.org:odd.git
APP_VERSION = main
PROP_FETCH_REPO_TAGS = yes
CMD_BIULD = make
ENV_VAR =
    CFLAGS=$CFLAGS -march=native
    DATA=/home/me/data
    EMPTY=
    export A=1
    NEEDS=six "numpy<3"
CMD_INIT = sudo apt-get install -y libfoo-dev
CMD_PRE_CONFIG = (cd tools && pip3 install -U -r ../needs.txt -c pins.txt $NEEDS scipy>=1.1)
    pip install --index-url=https://wheels.example.org/simple --extra-index-url https://example.org torch==${RCB_APP_VERSION}
    python3.12 -m pip install git+https://example.org/a.git -r /etc/needs.txt
    for name in a b; do pip install $name; done
    pip uninstall -y seven
CMD_CMAKE_CONFIG = -DARCH=$(rocm_agent_enumerator)
    -DOTHER=${RCB_SRC_DIR}/other -DOWN=${RCB_SRC_DIR}/odd ${RCB_APP_SRC_DIR}
CMD_CONFIG = echo "see https://example.org" > ~/notes
    if true; then wget -q https://example.org/a.tar; fi
    sh -c 'git clone example.org:a'
    ./fetch --from https://example.org/b $TOKEN
CMD_POST_CONFIG = date +%F > stamp
CMD_BUILD = make
CMD_BUILD_LINUX = tools/build.py 'it''s' "a\"b" """"
CMD_INSTALL = pip install -e "python[fast, gpu]"
    RCB_CALLBACK__INSTALL_PYTHON_WHEEL dist
[notes]
"#,
    )
    .succeeds();
    insta::assert_snapshot!(format!("{}\n{}", run.stderr, recipes(&project)));
    project.rdrv("list").succeeds().says(&["  odd.<arch>"]);
    let json = project.rdrv("import rockbuilder ../rb/apps/odd.cfg --json").succeeds().json();
    assert_eq!(json["findings"][0]["kind"], "ineffective");
    assert_eq!(json["findings"][0]["line"], 2);

    import(&project, "therock", "REPO_URL = https://example.org/a.git\nCMD_BUILD = make")
        .succeeds()
        .says(&["therock.cfg:1: not hermetic", "sdk=therock", "there is no `CMD_INSTALL`"]);
}

#[test]
fn bad_input_is_refused_and_writes_nothing() {
    let project = beside_demo();
    let mut all = String::new();
    for text in [
        "",
        "APP_NAME = a",
        "[application_info]\nname = a",
        "[rocm_sdk]\nrocm_sdk_home = ['/opt/rocm']",
        "[app_info]\nCMD_BUILD = a\ncmd_build = b",
        "[app_info]\nCMD_BUILD\n  make",
        "[app_info]\nAPP_VERSION = v1 # the latest",
        "[app_info]\nAPP_NAME = ../a",
        "[app_info]\nREPO_URL = https://me:secret@example.org/a.git",
        "[app_info]\nREPO_URL = https://example.org/a%20b.git",
        "[app_info]\nPROP_DISABLE = maybe",
        "[app_info]\nPROP_DISABLE = no\nPROP_DISABLE_LINUX = yes",
        "[app_info]\nENV_VAR = A=1\n  B",
        "[apps]\napp_list =\nsaxpy",
        "[apps]\napp_list = sapxy",
        "[apps]\napp_list = saxpy\n  apps/saxpy.cfg",
    ] {
        project.write("../rb/apps/bad.cfg", text);
        all += &(project.rdrv("import rockbuilder ../rb/apps/bad.cfg").exits(2).stderr + "\n");
    }
    all += &project.rdrv("import rockbuilder ../rb/apps").exits(2).stderr;
    assert_eq!(project.listing("."), [""; 0]);
    project.write("derivations/main.star", "targets = {}");
    all += &project.rdrv(DEMO).exits(2).stderr;
    insta::assert_snapshot!(all);
}

#[test]
fn phases_and_variables_are_rockbuilders() {
    let project = with_stand_in_sdk(project!("targets = {}"));
    let keys = r#"APP_VERSION = 0123456789
ENV_VAR = A=1
    B=$A ${A} $UNKNOWN
    A=
    ARCH=own
    COUNT=-j${RCB_SAFE_CPU_JOB_COUNT_LINK}
ENV_VAR_LINUX = A=${A}2
ENV_VAR_WINDOWS = A=3
CMD_POST_INSTALL = env | grep -E '^(RCB|ROCM|CLANG|HIP|DEVICE|LD_|VIRTUAL|PATH)' | sort > /opt/env
CMD_INSTALL = RCB_CALLBACK__DELETE_APP_SRC_SUBDIR gone
    RCB_CALLBACK__INSTALL_PYTHON_WHEEL $RCB_APP_BUILD_DIR/dist
    make install $(ls)
CMD_BUILD = make general
CMD_BUILD_LINUX = false || true
    mkdir gone kept $RCB_APP_BUILD_DIR/dist; touch $RCB_APP_BUILD_DIR/dist/a-1.whl
CMD_POST_CONFIG = make '$A|$B|$RCB_APP_VERSION|$COUNT' $ARCH "$(env | grep ^COUNT=)" 5%%
CMD_CONFIG = ./configure.py
CMD_CMAKE_CONFIG = -DGPUS=$RCB_AMDGPU_TARGETS
    $RCB_APP_SRC_DIR
CMD_PRE_CONFIG = make pre
CMD_INIT = make init
"#;
    import(&project, "it", keys).succeeds();
    project.realise("it.gfx900+gfx906 --jobs 1").says(&["it.cfg:4: `$UNKNOWN`"]);
    let result = |path: &str| project.read(&format!("result/it.gfx900+gfx906/opt/{path}"));
    insta::assert_snapshot!(format!("{}\n{}", result("log"), result("env")));
    assert_eq!(result("rockbuilder/wheels/a-1.whl"), "");

    // The importer and the recipes each have a list of these.
    let names = result("env")
        .lines()
        .map(|it| format!(" ${}", it.split('=').next().unwrap()))
        .collect::<String>();
    let run = import(&project, "it", &format!("CMD_BUILD = echo{names}")).succeeds();
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);

    for failing in
        ["true\n  false", "false\n  true", "RCB_CALLBACK__INSTALL_PYTHON_WHEEL /src/dist\n  true"]
    {
        import(&project, "it", &format!("CMD_BUILD = {failing}")).succeeds();
        project.rdrv("realise it.gfx900").exits(1);
    }
}

#[test]
fn changes_apply_in_order_and_follow_the_version() {
    require!("git");
    let project = with_stand_in_sdk(project!("targets = {}"));
    let forge = Forge::for_project(&project);
    forge.commit("inner", "echo inner > text");
    forge.commit(
        "lib",
        &format!("echo fetched > text; git submodule add -q {HOST}inner.git deps/inner"),
    );
    forge.sh("cd lib.git; git tag v1; git branch release/2-rc1");
    for (path, file, old, new) in [
        ("v1/lib/base/1", "text", "fetched", "first"),
        ("v1/lib/base/2", "text", "first", "second"),
        ("v1/lib/base/3", "copied", "v1", "patched"),
        ("v1/lib/hipified/1", "text", "SECOND", "last"),
        ("v1/deps/inner/base/1", "text", "inner", "deep"),
        ("v1/deps/inner/hipified/1", "text", "DEEP", "deeper"),
        ("release_2/lib/base/1", "text", "fetched", "other"),
    ] {
        let patch = format!("--- a/{file}\n+++ b/{file}\n@@ -1 +1 @@\n-{old}\n+{new}\n");
        project.write(&format!("../rb/changes/patches/lib/{path}.patch"), patch);
    }
    project.write("../rb/changes/files/lib/common/lib/copied", "common\n");
    project.write("../rb/changes/files/lib/v1/lib/copied", "v1\n");
    project
        .write("../rb/changes/files/lib/common/deps/inner/up", "tr a-z A-Z < $1 > new; mv new $1");
    project.sh("chmod +x ../rb/changes/files/lib/common/deps/inner/up");
    project.write(
        "../rb/apps/my-lib.cfg",
        format!(
            "[app_info]\nAPP_NAME = lib\nREPO_URL = {HOST}lib.git\nAPP_VERSION = v1\n\
            CMD_HIPIFY = deps/inner/up text; deps/inner/up deps/inner/text\n\
            CMD_INSTALL = cat text deps/inner/text copied > /opt/lib"
        ),
    );
    project.write("../rb/apps/off.cfg", "[app_info]\nPROP_DISABLE = yes\nCMD_BUILD = false");
    project
        .write("../rb/apps/user.cfg", "[app_info]\nCMD_BUILD = echo $(cat /opt/lib) > /opt/user");
    project.write("../rb/apps/set.apps", "[apps]\napp_list = my-lib\n off\n user");
    project.rdrv("import rockbuilder ../rb/apps/set.apps").succeeds().says(&["off.cfg:2"]);

    project.realise("set.gfx900 user.gfx900");
    assert_eq!(project.read("result/set.gfx900/opt/user"), "last deeper patched\n");
    assert_eq!(project.listing("result/set.gfx900/opt"), ["lib", "user"]);
    assert_eq!(project.listing("result/user.gfx900/opt"), ["user"]);
    project.rdrv("run set-image.gfx900 -- cat /opt/user").succeeds().says(&["last deeper"]);

    project.realise("set.gfx900 --set my_lib_version=release/2-rc1");
    assert_eq!(project.read("result/set.gfx900/opt/user"), "OTHER INNER common\n");

    project.edit("derivations/imported/user.cfg.star", "/opt/user", "/opt/moved");
    project.realise("set.gfx900").built(&["stack:user.gfx900", "user.gfx900"]);

    project.write("download/text", "given");
    let recipe = "derivations/imported/user.cfg.star";
    project.edit(recipe, "APP = app(", "APP = app(inputs = {'download': local('download')},");
    project.edit(recipe, "/opt/lib", "/in/download/text");
    project.realise("user.gfx900");
    assert_eq!(project.read("result/user.gfx900/opt/moved"), "given\n");
}

#[test]
fn pip_lines_become_locked_wheels() {
    require!("git");
    let mut project = with_stand_in_sdk(project!("targets = {}"));
    let (forge, index) =
        (Forge::for_project(&project), Server::of_folder(&project.outside.join("index")));
    project.set_env("PIP_INDEX_URL", index.url(""));
    for name in ["backend", "extra", "listed", "named", "nested", "runtime", "unasked"] {
        let files = ["1", "2"].map(|version| format!("{name}-{version}-py3-none-any.whl"));
        for file in &files {
            // No index has it: an earlier application installs it.
            let metadata = "Metadata-Version: 2.1\nProvides-Extra: a\nRequires-Dist: first.app\n";
            project.write(&format!("../index/{name}/{file}"), wheel(metadata));
        }
        let links = files.map(|it| format!("<a href=\"{it}\">{it}</a>"));
        project.write(&format!("../index/{name}/index.html"), links.concat());
    }
    project.write("../source/needs/a.txt", "listed \\\r\n  --hash=sha256:00\r\n-r ../b.txt # more\r\n-c pins.txt\r\nFirst_App>=1\r\n-e .\r\n");
    project.write("../source/needs/pins.txt", "listed==1\nunasked==1");
    project.write(
        "../source/b.txt",
        "nested\nnowhere; os_name == 'nt'\nother @ https://example.org/other.zip",
    );
    project.write(
        "../source/py/pyproject.toml",
        r#"[build-system]
requires = ["backend"]
[project]
name = "own"
dependencies = [
    "runtime[a]<2; os_name == 'posix'",  # "unasked"]
]
[project.optional-dependencies]
all = ["own[more]"]
more = ['extra']
other = ["unasked"]
"#,
    );
    forge.commit("own", "cp -r ../../source/. .");
    project
        .write("../rb/apps/first-app.cfg", "[app_info]\nCMD_INSTALL = pip install --no-index ./it");
    project.write(
        "../rb/apps/own.cfg",
        format!(
            "[app_info]\nREPO_URL = {HOST}own.git\nAPP_VERSION = main\nCMD_EXEC_DIR = $RCB_APP_SRC_DIR/needs\n\
            CMD_BUILD = pip install 'named<2' -r a.txt\n cd ../py && pip install '.[all]'\n\
            CMD_INSTALL = for set in $PIP_FIND_LINKS; do echo $(ls $set | cut -d- -f1,2); done > /opt/sets"
        ),
    );
    project.write("../rb/apps/set.apps", "[apps]\napp_list = first-app\n own");
    project.rdrv("import rockbuilder ../rb/apps/set.apps").succeeds();

    project
        .realise("own.gfx900")
        .says(&["needs/a.txt:6: `-e`", "`other @ https://example.org/other.zip` is in no index"]);
    assert_eq!(
        project.read("result/own.gfx900/opt/sets"),
        "listed-1 named-1 nested-2\nbackend-2 extra-2 runtime-1\n"
    );
    project.realise("own.gfx900 --locked --offline").built(&[]);
}

#[test]
fn a_download_behind_a_wrapper_and_a_neighbours_file_are_reported() {
    let keys = "REPO_URL = https://example.org/a.git\nCMD_BUILD = timeout 5m wget a\n    echo a | xargs -n 1 curl\n    cp ../other/file .\n    cd sub; cp ../own .";
    let run = import(&Project::empty(), "odd", keys).succeeds();
    let run = run.says(&["`wget` needs", "`curl` needs", "`../other/file` is outside"]);
    assert!(!run.stderr.contains("../own"), "{}", run.stderr);
}
