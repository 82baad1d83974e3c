//! Getting images, and whose fault it is if that fails.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::rig::{Image, Registry, docker, login, sandbox};
use crate::support::{Sandbox, assert_contains};

const ONE_ITEM: &str = "[[item]]\nname = 'a'\ncommand = 'true'";

#[track_caller]
fn assert_users_error(sandbox: &Sandbox, reason: &str) {
    let item = &sandbox.run(1)["items"][0];
    assert_eq!((&item["verdict"], &item["attempts"]), (&"failed".into(), &1.into()));
    assert_contains(&item.to_string(), reason);
}

#[track_caller]
fn assert_machines_error(sandbox: &Sandbox, reason: &str) {
    let item = &sandbox.run(3)["items"][0];
    assert_eq!((&item["verdict"], &item["attempts"]), (&"error".into(), &3.into()));
    assert_contains(&item.to_string(), reason);
}

#[test]
#[ignore = "needs Docker, busybox and docker-registry"]
fn an_image_is_pulled_once() {
    let registry = Registry::start(false);
    let image = registry.publish();
    let sandbox = sandbox(&image.0, &format!("{ONE_ITEM}\nmatrix.n = [1, 2]"));
    sandbox.run(0);
    sandbox.run(0);
    assert_eq!(registry.pulls(), 1);
}

#[test]
#[ignore = "needs Docker, busybox and docker-registry"]
fn credentials_are_the_machines() {
    let registry = Registry::start(true);
    let (image, address) = (registry.publish(), registry.address.as_str());
    let mut sandbox = sandbox(&image.0, ONE_ITEM);
    sandbox.set("DOCKER_CONFIG", sandbox.path("").to_str().unwrap());
    sandbox.set("PATH", &format!("{}:/usr/bin:/bin", sandbox.path("").display()));
    assert_machines_error(&sandbox, "no basic auth credentials");

    let answer = r#"{"Username": "tester", "Secret": "secret"}"#;
    sandbox.write(
        "docker-credential-vault",
        format!("#!/bin/sh\n[ $1-$(cat) = get-{address} ] && echo '{answer}'"),
    );
    std::fs::set_permissions(sandbox.path("docker-credential-vault"), PermissionsExt::from_mode(0o755))
        .unwrap();
    for config in [
        format!("\u{feff}{}", login(address)),
        r#"{"credsStore": "vault"}"#.to_owned(),
        serde_json::json!({"credsStore": "absent", "credHelpers": {address: "vault"}}).to_string(),
    ] {
        sandbox.write("config.json", config);
        sandbox.run(0);
        docker(&["rmi", &image.0]);
    }
    sandbox.write("config.json", r#"{"credsStore": "absent"}"#);
    assert_machines_error(&sandbox, "docker-credential-absent");
}

#[test]
#[ignore = "needs Docker, busybox and docker-registry"]
fn a_missing_or_unfit_image_is_the_users_error() {
    let registry = Registry::start(false);
    for (name, reason) in
        [("absent", "manifest unknown"), ("Capitals:1", "lowercase"), ("../x", "not the name")]
    {
        assert_users_error(&sandbox(&format!("{}/{name}", registry.address), ONE_ITEM), reason);
    }
    for recipe in ["touch nothing", "mkdir bin; cp -L /bin/sh bin"] {
        let image = Image::new(&registry.address, recipe, &[]);
        assert_users_error(&sandbox(&image.0, ONE_ITEM), "has no /bin/sh");
        assert!(image.containers().is_empty());
    }
    let image = Image::busybox(&["USER stranger"]);
    assert_users_error(&sandbox(&image.0, ONE_ITEM), "unable to find user stranger");
}

#[test]
#[ignore = "needs Docker and docker-registry"]
fn an_unreachable_registry_is_the_machines_error() {
    let address = Registry::start(false).address;
    assert_machines_error(&sandbox(&format!("{address}/tool:1"), ONE_ITEM), "connection refused");
}

#[test]
fn an_absent_or_stuck_engine_is_the_machines_error() {
    let mut sandbox = sandbox("127.0.0.1:1/tool:1", &format!("policy.setup_timeout = 1\n{ONE_ITEM}"));
    sandbox.set("DOCKER_HOST", &format!("unix://{}", sandbox.path("engine").display()));
    assert_machines_error(&sandbox, "no container engine is running");

    let stuck = UnixListener::bind(sandbox.path("engine")).unwrap();
    stuck.set_nonblocking(true).unwrap();
    sandbox.gyre(&["run", "--queue", "local"]).expect(0);
    assert!(stuck.accept().is_err(), "a run without an image called the engine");
    assert_machines_error(&sandbox, "ran out of time while asking the container engine");
}

#[test]
#[ignore = "needs Docker"]
fn a_pull_counts_as_set_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let image = format!("{}/tool:1", silent.local_addr().unwrap());
    assert_machines_error(
        &sandbox(&image, &format!("policy.setup_timeout = 1\n{ONE_ITEM}")),
        "set-up ran out of time",
    );
}

#[test]
fn the_engine_is_where_docker_would_look() {
    let mut sandbox = sandbox("127.0.0.1:1/tool:1", ONE_ITEM);
    let folder = sandbox.path("").display().to_string();
    sandbox.set("DOCKER_CONFIG", &folder);
    sandbox.set("XDG_RUNTIME_DIR", &folder);
    drop(UnixListener::bind(sandbox.path("docker.sock")).unwrap());
    assert_machines_error(&sandbox, &format!("{folder}docker.sock"));

    let context = serde_json::json!({"Name": "desk", "Endpoints": {"docker": {"Host": format!("unix://{folder}desk")}}});
    sandbox.write("contexts/meta/0a/meta.json", context.to_string());
    sandbox.write("config.json", r#"{"currentContext": "desk"}"#);
    assert_machines_error(&sandbox, &format!("{folder}desk"));

    sandbox.set("DOCKER_HOST", "tcp://127.0.0.1:1");
    assert_machines_error(&sandbox, "no container engine is running at tcp://127.0.0.1:1");
}
