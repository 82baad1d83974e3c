//! `gyre agent --user`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::farm::Farm;
use crate::support::{Running, assert_contains};

const SPEC: &str = r#"
shared = "common"
[[item]]
name = "works"
payload = "own"
command = '''
set -e
test "$(id -un)" = nobody
touch new "$HOME/new"
echo more >>word
cat word "$HELIX_CORRELATION_PAYLOAD/word" >"$HELIX_WORKITEM_UPLOAD_ROOT/out"
"$HELIX_PYTHONPATH" -c 'from helix.public import send_metric; send_metric("size", 7)'
'''
[[item]]
name = "confined"
command = '''
refused() { if ("$@") >/dev/null 2>refusal || ! grep -q denied refusal; then echo "not refused: $*"; exit 1; fi; }
refused cat "$SANDBOX/token"
refused cat "$GYRE_HOME/left-over"
refused ls "$GYRE_HOME/agent-cache/blobs"
refused cat /proc/$PPID/environ
refused touch "$HELIX_SCRIPT_ROOT/helix/public.py"
find "$GYRE_HOME/agents" "$GYRE_HOME/agent-cache" -user root ! -type l -writable 2>/dev/null >writable
cat writable
test ! -s writable
'''
"#;

#[test]
#[ignore = "needs root and python3"]
fn items_do_their_work_as_nobody_and_cannot_reach_the_agents_files() {
    let farm = Farm::with_spec(SPEC);
    let user = &farm.user;
    let chmod = |name, mode| fs::set_permissions(user.path(name), Permissions::from_mode(mode)).unwrap();
    user.write("common/word", "shared");
    user.write("own/word", "own ");
    user.write("one/left-over", "from a local run");
    user.write("token", format!("\u{feff}{}\r\n", farm.agent_token("from file")));
    let mut agent: Command = farm.agent_command("one", &["--user", "nobody", "--token-file", "token"]);
    agent.env_remove("GYRE_TOKEN").env("PATH", "/usr/local/bin:/usr/bin:/bin");

    chmod("token", 0o644);
    assert_contains(&Running::of(&mut agent).finish().expect(2).stderr, "can read the token");
    chmod("token", 0o600);
    chmod("", 0o700);
    assert_contains(&Running::of(&mut agent).finish().expect(2).stderr, "cannot enter");
    chmod("", 0o755);

    let _agent = Running::of(&mut agent);
    // The second run finds the folders that the first has changed.
    for _ in 0..2 {
        user.gyre(&["run"]).expect(0);
        user.gyre(&["files", "last", "works", "--out", "got"]).expect(0);
        assert_eq!(user.read("got/out"), "own more\nshared");
    }
    assert_contains(&user.gyre(&["metrics"]).expect(0).stdout, "size");
}
