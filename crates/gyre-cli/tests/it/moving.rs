//! Backing up a farm, and moving it to PostgreSQL and S3.

use crate::farm::{Farm, serve};
use crate::support::{Sandbox, assert_contains};

const SPEC: &str = r#"
    [[item]]
    name = "a"
    payload = "own"
    command = 'cp word $HELIX_WORKITEM_UPLOAD_ROOT/out; seq 9999'
"#;

#[test]
fn a_backup_is_a_home_folder_and_overwrites_no_farm() {
    let mut sandbox = Sandbox::with_spec(SPEC);
    assert_contains(&sandbox.gyre(&["backup", "copy"]).expect(2).stderr, "there is no farm");
    sandbox.write("own/word", "hello");
    sandbox.run(0);
    assert_contains(&sandbox.gyre(&["backup", "copy", "--storage", "elsewhere"]).expect(2).stderr, "lacks");
    assert_eq!(sandbox.gyre(&["backup", "copy", "--json"]).expect(0).json()["jobs"], 1);
    for taken in ["copy", "home"] {
        assert_contains(&sandbox.gyre(&["backup", taken]).expect(2).stderr, "already holds a farm");
    }

    std::fs::remove_dir_all(sandbox.path("home")).unwrap();
    sandbox.set("GYRE_HOME", sandbox.path("copy").to_str().unwrap());
    assert_contains(&sandbox.log("a"), "\n9999\n");
    sandbox.gyre(&["files", "last", "a", "--out", "got"]).expect(0);
    assert_eq!(sandbox.read("got/out"), "hello");
}

#[test]
#[ignore = "needs PostgreSQL and S3"]
fn a_waiting_job_runs_after_the_move_to_postgres_and_s3() {
    let variable = |name| std::env::var(name).expect("run the tests under .ci/services");
    let name = uuid::Uuid::new_v4().simple();
    let database = format!("{}?schema=test_{name}", variable("GYRE_TEST_POSTGRES"));
    let storage = variable("GYRE_TEST_S3").replacen('?', &format!("/{name}?"), 1);
    let mut farm = Farm::with_spec(SPEC);
    farm.user.write("own/word", "hello");
    farm.send();
    farm.server.signal("KILL");

    let from = ["--database", "server/farm.db", "--storage", "server/store"];
    farm.json(&[&["migrate", "--to-database", &database, "--to-storage", &storage], &from[..]].concat());
    std::fs::remove_dir_all(farm.user.path("server")).unwrap();
    farm.user.set("GYRE_DATABASE", &database);
    farm.user.set("GYRE_STORAGE", &storage);
    (farm.server, farm.url) = serve(&farm.user, "127.0.0.1:0");
    farm.user.set("GYRE_SERVER", &farm.url);

    let _agent = farm.agent("one", &[]);
    assert_eq!(farm.json(&["wait", "last"])["verdict"], "passed");
    assert_contains(&farm.user.log("a"), "\n9999\n");
    farm.user.gyre(&["files", "last", "a", "--out", "got"]).expect(0);
    assert_eq!(farm.user.read("got/out"), "hello");
}
