//! The docs say what the binary does.

use std::path::Path;

use crate::support::{Project, project, require};

fn repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `RDRV_BLESS=1 cargo test` writes the page anew.
#[test]
fn the_command_reference_is_current() {
    let project = Project::empty();
    let overview = project.rdrv("--help").succeeds().stdout;
    let mut page = format!(
        "# Commands\n\nThis page is made from `rdrv --help`. [Using rdrv](usage.md) explains the ideas behind it.\n\n```text\n{overview}```\n"
    );
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    for name in
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help")
    {
        let help = project.rdrv(&format!("{name} --help")).succeeds().stdout;
        let own = help.split("Shared options:").next().unwrap().trim_end();
        page += &format!("\n## `rdrv {name}`\n\n```text\n{own}\n```\n");
    }
    if std::env::var_os("RDRV_BLESS").is_some() {
        std::fs::write(repository("docs/commands.md"), &page).unwrap();
    }
    assert_eq!(std::fs::read_to_string(repository("docs/commands.md")).unwrap(), page);
}

#[test]
fn the_first_recipe_in_the_manual_builds() {
    let page = std::fs::read_to_string(repository("docs/recipes.md")).unwrap();
    let project = project!(page.split("```python\n").nth(1).unwrap().split("```").next().unwrap());
    project.write("hello/greeting", "Hello");
    project.realise("hello.gfx1201 --set who=ROCm");
    assert_eq!(project.read("result/hello.gfx1201/message"), "Hello, ROCm on gfx1201\n");
}

#[test]
fn nix_parses_the_flake() {
    require!("nix-instantiate");
    let project = Project::empty();
    let script =
        format!("nix-instantiate --store dummy:// --parse '{}'", repository("flake.nix").display());
    project.script(&script).succeeds().says(&["buildRustPackage", "devShells"]);
}

#[test]
fn every_link_in_the_manual_leads_somewhere_and_every_page_is_listed() {
    let read = |page: &Path| std::fs::read_to_string(page).unwrap();
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(
            title
                .replace(' ', "-")
                .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), ""),
        )
    };
    let pages = Vec::from_iter(repository("docs").read_dir().unwrap().map(|it| it.unwrap().path()));
    let (readme, links) =
        (repository("README.md"), regex::Regex::new(r"\]\(([\w./-]*)(?:#([^)]*))?\)").unwrap());
    let mut broken = Vec::new();
    for page in pages.iter().chain([&readme]) {
        let prose = String::from_iter(read(page).split("```").step_by(2));
        for link in links.captures_iter(&prose) {
            let target =
                if link[1].is_empty() { page.clone() } else { page.with_file_name(&link[1]) };
            let has_section = |name: regex::Match<'_>| {
                read(&target).lines().filter_map(anchor).any(|it| it == name.as_str())
            };
            if !target.exists() || !link.get(2).is_none_or(has_section) {
                broken.push(format!("{}: {}", page.display(), &link[0]));
            }
        }
        let name = page.file_name().unwrap().to_str().unwrap();
        if *page != readme && !read(&readme).contains(&format!("(docs/{name})")) {
            broken.push(format!("the README lacks {name}"));
        }
    }
    assert_eq!(broken, [""; 0]);
}
