//! Gyre's image, and a real one-node cluster to run it in.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Ran, Running, Sandbox, eventually, repository};

/// One image made from scratch stands in for both of the Dockerfile's bases. Its `cargo` hands over the binary
/// under test. Arguments: that binary, the Dockerfile and the tag.
const BUILD_IMAGE: &str = r#"
    mkdir -p base/bin base/etc/ssl/certs base/tmp context
    chmod 1777 base/tmp
    cp /bin/busybox base/bin
    for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "base/bin/$applet"; done
    cp -L --parents $(ldd "$1" | grep -o '/[^ ]*') base
    touch base/etc/ssl/certs/ca-certificates.crt
    printf '#!/bin/sh\nmkdir -p target/release && mv gyre target/release\n' >base/bin/cargo
    chmod +x base/bin/cargo
    strip -o context/gyre "$1"
    cp "$2" context/Dockerfile
    tar -C base -c . | docker import - "$3-base"
    DOCKER_BUILDKIT=0 docker build -q --force-rm --network none -t "$3" \
        --build-arg "BUILDER=$3-base" --build-arg "BASE=$3-base" context
"#;

pub fn rig() -> Command {
    let mut command = Command::new("bash");
    command.arg(repository().join(".ci/kubernetes")).current_dir(repository()).stdin(Stdio::null());
    command
}

pub fn run(command: &mut Command) -> Ran {
    Running::of(command).finish()
}

pub struct Image(pub String);

impl Image {
    pub fn build() -> Self {
        // Nothing listens there, so not even a mistake could pull from elsewhere.
        let (image, folder) =
            (Self(format!("127.0.0.1:1/gyre-test:{}", uuid::Uuid::new_v4())), Sandbox::new());
        let mut build = Command::new("sh");
        build.args(["-ec", BUILD_IMAGE, "sh", env!("CARGO_BIN_EXE_gyre")]).current_dir(folder.path(""));
        run(build.arg(repository().join("deploy/Dockerfile")).arg(&image.0)).expect(0);
        image
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // The builder's stage has no tag, and is found as a child of the base.
        let script = r#"
            base=$(docker images -q --no-trunc "$1-base")
            docker rmi "$1"
            for stage in $(docker images -q -f dangling=true); do
                if docker history -q --no-trunc "$stage" | grep -qx "$base"; then docker rmi "$stage"; fi
            done
            docker rmi "$1-base"
        "#;
        run(Command::new("sh").args(["-c", script, "sh", &self.0]));
    }
}

pub struct Cluster {
    pub user: Sandbox,
}

impl Cluster {
    pub fn with_image(image: &Image) -> Self {
        let cluster = Self { user: Sandbox::new() };
        run(&mut cluster.rig("up")).expect(0);
        let mut save = Running::of(Command::new("docker").args(["save", &image.0]));
        run(cluster.rig("load").stdin(save.child().stdout.take().unwrap())).expect(0);
        save.finish().expect(0);
        cluster
    }

    fn rig(&self, action: &str) -> Command {
        let mut command = rig();
        command.arg(action).arg(self.user.path("cluster"));
        command
    }

    /// Runs a line of shell on the cluster's network, in the user's folder, where `gyre` reaches the chart's server.
    pub fn shell(&self, line: &str) -> Ran {
        let script = format!(
            r#"gyre() {{ GYRE_TOKEN=$(cat token) timeout 120 "$GYRE" "$@"; }}
            {line}"#
        );
        run(self
            .rig("exec")
            .args(["sh", "-ec", &script])
            .current_dir(self.user.path(""))
            .env("GYRE", env!("CARGO_BIN_EXE_gyre"))
            .env("GYRE_HOME", self.user.path("home"))
            .env("GYRE_SERVER", "http://127.0.0.1:7420")
            .env("CHART", repository().join("deploy/helm/gyre")))
    }

    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        self.shell(line).expect(0).stdout
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.shell(line).expect(0).json()
    }

    #[track_caller]
    pub fn wait_for(&self, line: &str, holds: impl Fn(&str) -> bool) {
        eventually(line, || {
            std::thread::sleep(Duration::from_millis(300));
            holds(&self.text(line))
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.shell(
                "kubectl get pods,events; kubectl logs -l app.kubernetes.io/name=gyre --prefix --tail 40",
            );
            eprintln!("{}{}", state.stdout, state.stderr);
        }
        let down = run(&mut self.rig("down"));
        assert!(down.code == Some(0) || std::thread::panicking(), "{down:?}");
    }
}
