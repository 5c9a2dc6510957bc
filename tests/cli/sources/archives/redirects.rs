//! No credential follows a redirect to another server, or shows in a message.

use crate::support::Project;
use crate::support::http::{Server, basic_challenge, header, path_of, redirect, response};

/// `me:s3cret`.
const LOGIN: &str = "Basic bWU6czNjcmV0";

fn logins(server: &Server) -> Vec<Option<String>> {
    server.requests().iter().map(|head| header(head, "authorization").map(Into::into)).collect()
}

#[test]
fn a_password_stays_with_the_first_server_through_any_chain() {
    for is_in_netrc in [true, false] {
        let other = Server::start(|_, head| match &*path_of(head) {
            "one" => redirect("/two"),
            "two" => redirect("three"),
            _ => response("200 OK", "hello\n"),
        });
        let away = other.url("one");
        let first =
            Server::start(move |number, _| redirect(if number == 0 { "/moved" } else { &away }));
        let project = Project::new("targets = {'it': url('https://files.invalid/a?token=t0ken')}");
        let user = if is_in_netrc { "://" } else { "://me:s3cret@" };
        project.mirror(&[("https://files.invalid/", &first.url("").replace("://", user))]);
        if is_in_netrc {
            project.write("../home/.netrc", "machine 127.0.0.1 login me password s3cret");
        }
        project.realise("it");
        assert_eq!(project.read("result/it/a"), "hello\n");
        assert_eq!(logins(&first), [Some(LOGIN.into()), Some(LOGIN.into())]);
        assert_eq!(logins(&other), [None, None, None]);
        assert!(!other.requests().concat().contains("t0ken"));
    }
}

#[test]
fn a_registrys_login_stays_with_the_registry() {
    let storage = Server::start(|number, _| match number {
        0 => redirect("/again"),
        _ => basic_challenge(),
    });
    let away = storage.url("manifest?signature=s3cret");
    let registry = Server::start(move |_, head| match header(head, "authorization") {
        Some(_) => redirect(&away),
        None => basic_challenge(),
    });
    let project =
        Project::new(&format!("targets = {{'it': oci('127.0.0.1:{}/a')}}", registry.port));
    project.write("../home/.netrc", "machine 127.0.0.1 login me password s3cret");
    project.rdrv("realise it").exits(1).says(&["401"]);
    assert!(logins(&registry).contains(&Some(LOGIN.into())));
    assert_eq!(logins(&storage), [None, None]);
}

#[test]
fn no_failure_shows_a_secret_of_a_mirror_or_a_redirect() {
    for (location, problem) in [
        ("/gone?signature=s3cret", "404"),
        ("/loop?signature=s3cret", "redirects too many times"),
        ("/cut?signature=s3cret", "the transfer with"),
        ("file:///nowhere?s3cret", "is not HTTP"),
        ("http://me:s3cret@[/", "is not HTTP"),
    ] {
        let server = Server::start(move |_, head| match &*path_of(head) {
            "gone" => response("404 Not Found", ""),
            "cut" => b"nonsense".to_vec(),
            _ => redirect(location),
        });
        let project = Project::new("targets = {'it': url('https://files.invalid/a')}");
        let mirror = server.url("a?key=s3cret").replace("://", "://me:s3cret@");
        project.mirror(&[("https://files.invalid/a", &mirror)]);
        let run = project.rdrv("realise it").exits(1).says(&[problem]);
        assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
    }
}
