//! Images made from this machine's files, and a registry on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use crate::support::{Running, Sandbox, eventually};

/// The user `tester`, with the password `secret`.
const PASSWORDS: &str = "tester:$2b$04$21BfwCEjA5ZUe709M0JUE.Pfi52wdUXBK7QeFfNP9rwAkXOrNoZ06\n";

pub const BUSYBOX: &str = r#"
mkdir -p bin etc tmp && chmod 1777 tmp && cp /bin/busybox bin
for applet in $(bin/busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
printf 'root:x:0:0::/:/bin/sh\nhelixbot:x:1234:1234::/tmp:/bin/sh\n' >etc/passwd
"#;

/// This machine's own shell and Python, with few other programs.
pub const PYTHON: &str = r#"
for program in /bin/sh /bin/ls /bin/chown /bin/chmod /usr/bin/python3; do
    cp -L --parents $program $(ldd $program | grep -o '/[^ ]*') .
done
cd "$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')"
cp -rL --parents "$PWD"/*.py "$PWD/encodings" "$PWD/json" "$PWD/re" "$PWD/collections" "$OLDPWD"
"#;

#[track_caller]
fn output(command: &mut Command) -> String {
    Running::of(command.stdin(Stdio::null())).finish().expect(0).stdout
}

#[track_caller]
pub fn docker(args: &[&str]) -> String {
    output(Command::new("docker").args(args))
}

/// Removed, with its containers, when dropped.
pub struct Image(pub String);

impl Image {
    pub fn busybox(settings: &[&str]) -> Self {
        // Nothing listens there, so not even a mistake could pull from elsewhere.
        Self::new("127.0.0.1:1", BUSYBOX, settings)
    }

    /// `recipe` fills an empty folder, and `settings` are lines of a Dockerfile.
    pub fn new(registry: &str, recipe: &str, settings: &[&str]) -> Self {
        let name = format!("{registry}/gyre-test-{}:1", uuid::Uuid::new_v4().simple());
        let root = tempfile::tempdir().unwrap();
        let script =
            format!("set -e; umask 022; chmod 755 .\n({recipe})\ntar c . | docker import \"$@\" - {name}");
        let changes = settings.iter().flat_map(|setting| ["--change", setting]);
        output(Command::new("sh").args(["-c", &script, "sh"]).args(changes).current_dir(root.path()));
        Self(name)
    }

    pub fn containers(&self) -> Vec<String> {
        let ids = docker(&["ps", "--all", "--quiet", "--filter", &format!("ancestor={}", self.0)]);
        ids.lines().map(str::to_owned).collect()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let script = r#"docker rm -f $(docker ps -aqf "ancestor=$0"); docker rmi "$0""#;
        let _ = Command::new("sh").args(["-c", script, &self.0]).output();
    }
}

/// A sandbox whose spec runs `items` in `image`.
pub fn sandbox(image: &str, items: &str) -> Sandbox {
    Sandbox::with_spec(&format!("queues = '(Box)local@{image}'\n{items}"))
}

pub struct Registry {
    pub address: String,
    files: Sandbox,
    _process: Running,
}

impl Registry {
    pub fn start(has_passwords: bool) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let files = Sandbox::new();
        let auth = if has_passwords { "auth: {htpasswd: {realm: test, path: passwords}}" } else { "" };
        files.write("passwords", PASSWORDS);
        files.write("config.json", login(&address));
        let storage = files.path("data");
        let storage = format!("storage: {{filesystem: {{rootdirectory: '{}'}}}}", storage.display());
        files
            .write("registry.yml", format!("version: 0.1\n{storage}\nhttp: {{addr: '{address}'}}\n{auth}\n"));
        let mut command = Command::new("sh");
        command.args(["-c", "exec docker-registry serve registry.yml >log 2>&1"]).current_dir(files.path(""));
        let _process = Running::of(&mut command);
        eventually("the registry", || TcpStream::connect(&address).is_ok());
        Self { address, files, _process }
    }

    /// An image that is here, and not on the machine.
    pub fn publish(&self) -> Image {
        let image = Image::new(&self.address, BUSYBOX, &[]);
        output(Command::new("docker").args(["push", &image.0]).env("DOCKER_CONFIG", self.files.path("")));
        docker(&["rmi", &image.0]);
        image
    }

    /// How often an image has been asked for by its tag.
    pub fn pulls(&self) -> usize {
        self.files
            .read("log")
            .lines()
            .filter(|line| line.contains("\"HEAD /v2/") && line.contains("/manifests/1 "))
            .count()
    }
}

/// A `config.json` with the login for `registry`.
pub fn login(registry: &str) -> String {
    serde_json::json!({"auths": {registry: {"auth": "dGVzdGVyOnNlY3JldA=="}}}).to_string()
}
