//! What the MSBuild engine needs from Gyre: the stand-in SDKs, and downloads.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gyre_msbuild::{Engine, Host};

/// The target of the stand-in SDK at which a build has said all that it has to say about its jobs.
pub(super) const HAND_OVER: &str = "GyreHandOver";
pub(super) const HELIX_PROPS: &str = include_str!("sdk/Helix.props");
pub(super) const HELIX_TARGETS: &str = include_str!("sdk/Helix.targets");

struct StandIns;

impl Host for StandIns {
    fn sdk_file(&self, sdk: &str, file: &str) -> Option<&str> {
        Some(match (&*sdk.to_ascii_lowercase(), &*file.to_ascii_lowercase()) {
            ("microsoft.dotnet.helix.sdk", "sdk.props") => HELIX_PROPS,
            ("microsoft.dotnet.helix.sdk", "sdk.targets") => HELIX_TARGETS,
            ("microsoft.dotnet.arcade.sdk", "sdk.props") => include_str!("sdk/Arcade.props"),
            ("microsoft.dotnet.arcade.sdk", "sdk.targets") => "<Project />",
            ("msbuild", "microsoft.common.props") | ("microsoft.build.notargets", "sdk.props") => {
                include_str!("sdk/Common.props")
            }
            ("msbuild", "microsoft.common.targets") | ("microsoft.build.notargets", "sdk.targets") => {
                include_str!("sdk/Common.targets")
            }
            _ => return None,
        })
    }

    fn download(&self, url: &str, into: &mut dyn io::Write) -> io::Result<()> {
        let response = http().get(url).call().map_err(io::Error::other)?;
        io::copy(&mut response.into_body().into_reader(), into).map(drop)
    }

    fn pauses_before(&self, target: &str) -> bool {
        target.eq_ignore_ascii_case(HAND_OVER)
    }
}

pub(super) fn http() -> ureq::Agent {
    let roots = ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier);
    ureq::Agent::config_builder()
        .tls_config(roots.unversioned_rustls_crypto_provider(gyre_blobs::cryptography()).build())
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .timeout_global(Some(Duration::from_secs(3600)))
        .build()
        .into()
}

pub(super) fn engine() -> Engine {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    Engine::new(Arc::new(StandIns), std::env::vars_os().filter_map(text))
}
