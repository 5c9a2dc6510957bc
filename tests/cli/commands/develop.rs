//! `rdrv develop`, with the real CMake, Ninja and GCC.

use std::path::Path;

use crate::support::files::read_json;
use crate::support::{find_tool, project, require};

const RECIPE: &str = r#"
OPTIONS = "-DCMAKE_C_COMPILER_FORCED=ON -DCMAKE_C_FLAGS=-I/opt/sdk/include"
def step(name, src):
    return derivation(name = name, base = BASE, src = src, flags = {"WORD": setting("word", "a")}, run = {
        "configure": "cmake -G Ninja -S . -B /tmp/build %s; echo $WORD > /configured" % OPTIONS,
        "build": "ninja -C /tmp/build",
    })
targets = {"it": step("it", local("it")), "fetched": step("fetched", url("https://example.invalid/a", sha256 = "0" * 64))}
"#;

#[test]
fn an_edit_compiles_one_file_and_an_editor_can_use_the_commands() {
    require!("cmake", "ninja", "gcc", "as");
    let project = project!(RECIPE);
    project.install_cmake("ninja");
    let cc1 = project.sh("gcc -print-prog-name=cc1");
    project.install(Path::new(cc1.trim()), cc1.trim());
    for tool in ["gcc", "as"] {
        project.install(&find_tool(tool).unwrap(), &format!("/usr/bin/{tool}"));
    }
    project.write("rootfs/opt/sdk-1/include/sdk.h", "#define SDK 1\n");
    project.sh("ln -s /opt/sdk-1 rootfs/opt/sdk");
    project.write(
        "it/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(it C)\nfile(CONFIGURE OUTPUT made/made.h CONTENT \"#define MADE 2\")
        add_library(it OBJECT a.c b.c)\ntarget_include_directories(it PRIVATE ${CMAKE_BINARY_DIR}/made)",
    );
    project.write("it/a.c", "#include <made.h>\n#include <sdk.h>\nint a = SDK + MADE;\n");
    project.write("it/b.c", "int b;\n");
    let key =
        || project.rdrv("plan it --json").json()["steps"][2]["key"].as_str().unwrap().to_owned();
    let compiles = |options: &str| {
        let run = project.rdrv(&format!("develop it{options} -- ninja -C /tmp/build")).succeeds();
        run.stdout.matches("Building C object").count()
    };
    let before = key();
    assert_eq!([compiles(""), compiles("")], [2, 0]);
    assert_eq!(key(), before);
    project.write("it/b.c", "int b = 1;\n");
    assert_eq!(compiles(""), 1);

    let commands = read_json(&project.root.join("it/compile_commands.json"));
    assert_eq!(commands[0]["file"], project.root.join("it/a.c").display().to_string());
    let words = Vec::from_iter(
        commands[0]["arguments"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()),
    );
    let mut on_host = std::process::Command::new("gcc");
    on_host
        .current_dir(commands[0]["directory"].as_str().unwrap())
        .args(&words[1..])
        .arg("-fsyntax-only");
    assert!(on_host.status().unwrap().success(), "{words:?}");

    project.script("cd it; rdrv develop it -- sh -c 'cat /configured > note; exit 7'").exits(7);
    assert_eq!(project.read("it/note"), "a\n");
    project.rdrv("gc").succeeds();
    assert_eq!(
        [compiles(""), compiles(" --set word=b"), compiles(" --set word=b --fresh")],
        [0, 2, 2]
    );

    project.sh("rm it/compile_commands.json; echo mine > it/compile_commands.json");
    project.rdrv("develop it -- true").succeeds().says(&["a compile_commands.json of its own"]);
    assert_eq!(project.read("it/compile_commands.json"), "mine\n");
    project.rdrv("develop fetched -- true").exits(2).says(&["rdrv checkout fetched"]);
    project.script("cd it; rdrv develop fetched -- ninja -C /tmp/build").succeeds();
}
