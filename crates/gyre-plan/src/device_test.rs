//! A test app for a device, a simulator or a JavaScript engine, as a work item that calls `xharness`.
//!
//! Users' values reach the commands through variables, under the names that Helix gives custom commands.

use std::path::{Path, PathBuf};

use gyre_core::job::{Shell, Source, WorkItem};

use crate::PlanError;

pub const DEFAULT_TEST_SECONDS: f64 = 12.0 * 60.0;
/// What an item may take beyond its test: waiting for the device, installing and collecting.
pub const SET_UP_SECONDS: f64 = 8.0 * 60.0;

const FUNCTIONS: &str = r#"report_infrastructure_failure() {
    echo "$1" | tee "$HELIX_WORKITEM_ROOT/.retry" "$HELIX_WORKITEM_ROOT/.reboot"
}
sign() {
    echo "Gyre does not sign apps: sign $1 before sending it" >&2
    return 87
}
"#;
const REMEDIES: &str = r#"code=$?
[ ! -e .retry ] || gyre item retry "$(cat .retry)"
[ ! -e .reboot ] || gyre item reboot "$(cat .reboot)"
[ -z "$bundle_copy" ] || rm -rf "$bundle_copy"
exit $code"#;

pub struct DeviceTest {
    /// An APK, a bundle or a folder; or a zip that holds the APK or bundle under its own name.
    pub app: PathBuf,
    pub platform: Platform,
    pub test_seconds: f64,
    /// Shell text, added to the default command.
    pub arguments: String,
}

pub enum Platform {
    Android { package: String, instrumentation: String, device_output: String },
    Apple { target: String, has_runner: bool, resets: bool, launch_seconds: Option<f64>, xcode: String },
    Engine { name: String, file: Option<String> },
    Browser { name: String, file: Option<String> },
}

impl DeviceTest {
    /// Gives `item` its payload and command. Any command that it has replaces the default call of `xharness`,
    /// and its expected exit code becomes the app's.
    pub fn apply(self, item: &mut WorkItem<Source>, shell: Shell) -> Result<(), PlanError> {
        if shell != Shell::Posix {
            return Err(PlanError::new("a device test needs a queue with a POSIX shell")
                .help("on Windows, call `xharness` from an ordinary item's command"));
        }
        let is_custom = !item.command.is_empty();
        let mut options = item.options().clone();
        let mut set = |name: &str, value: &str| options.env.insert(name.into(), value.into());
        set("timeout", &self.test_seconds.ceil().to_string());
        set("expected_exit_code", &item.options().expected_exit_code.to_string());
        set("XHARNESS_DISABLE_COLORED_OUTPUT", "true");
        set("XHARNESS_LOG_WITH_TIMESTAMPS", "true");
        let mut lay_out = r#"app="$PWD/$app""#;
        let expected = r#"--expected-exit-code "$expected_exit_code""#;
        let (call, holder, ending) = match &self.platform {
            Platform::Android { package, .. } if package.is_empty() && !is_custom => {
                return Err(PlanError::new("an Android test needs its package name, or commands of its own"));
            }
            Platform::Android { package, instrumentation, device_output } => {
                set("package_name", package);
                set("instrumentation", instrumentation);
                set("device_output_path", device_output);
                let call = format!(
                    r#"android test --app "$app" --package-name "$package_name" --instrumentation "$instrumentation" --dev-out "$device_output_path" --arg env:DOTNET_CI=true {expected}"#
                );
                let choice =
                    if is_custom { String::new() } else { format!(r#" --app "$app" {}"#, self.arguments) };
                (call, Some(format!("android with-device{choice}")), "apk")
            }
            Platform::Apple { target, has_runner, resets, launch_seconds, xcode } => {
                let usual = if target.contains("device") { 300.0 } else { 360.0 };
                set("target", target);
                set("launch_timeout", &launch_seconds.unwrap_or(usual).ceil().to_string());
                set("xcode_path", xcode);
                set("includes_test_runner", &has_runner.to_string());
                if self.app.is_dir() {
                    // A folder's contents are the payload, and Apple's tools want them under the bundle's name.
                    lay_out =
                        r#"bundle_copy=$(mktemp -d) && app="$bundle_copy/$app" && cp -R . "$app" || exit"#;
                }
                if *has_runner {
                    options.result_globs.push("*unit-test-*.xml".into());
                    options.expects_results |= !is_custom;
                }
                let choice = r#"--target "$target" ${xcode_path:+--xcode "$xcode_path"}"#;
                let verb = if *has_runner { "test".into() } else { format!("run {expected}") };
                let reset = if *resets { " --reset-simulator" } else { "" };
                let call = format!(
                    r#"apple {verb} --app "$app" {choice} --launch-timeout "$launch_timeout" --set-env DOTNET_CI=true{reset}"#
                );
                (call, Some(format!("apple with-device {choice}")), "app")
            }
            Platform::Engine { name, file } => {
                set("engine", name);
                set("file", file.as_deref().unwrap_or("runtime.js"));
                (format!(r#"wasm test --engine "$engine" --js-file "$file" {expected}"#), None, "")
            }
            Platform::Browser { name, file } => {
                set("browser", name);
                set("file", file.as_deref().unwrap_or("index.html"));
                (
                    format!(
                        r#"wasm test-browser --app . --browser "$browser" --html-file "$file" {expected}"#
                    ),
                    None,
                    "",
                )
            }
        };
        let (payload, name) = payload(&self.app, ending)?;
        let default = format!(
            r#"xharness {call} --output-directory "$output_directory" --timeout "$timeout" -v {}"#,
            self.arguments
        );
        let commands = if is_custom { &item.command } else { &default };
        options.env.insert("app".into(), name);
        options.env.insert("XHARNESS_COMMANDS".into(), format!("{FUNCTIONS}{commands}"));
        if !is_custom {
            options.test_failure_exit_codes.push(1);
        }
        options.expected_exit_code = 0;
        let holder =
            holder.map(|holder| format!("xharness {holder} --retry-file .retry --reboot-file .reboot -- "));
        item.command = format!(
            "rm -f .retry .reboot; bundle_copy=\n{lay_out}\n\
             export app output_directory=\"$HELIX_WORKITEM_UPLOAD_ROOT\"\n\
             export XHARNESS_DIAGNOSTICS_PATH=\"$output_directory/diagnostics.json\"\n\
             {}bash -c 'eval \"$XHARNESS_COMMANDS\"'\n{REMEDIES}",
            holder.unwrap_or_default()
        );
        item.payload = Some(payload);
        item.set_options(options);
        Ok(())
    }
}

/// The payload, and the app's name within it. With no `ending`, the app is the whole payload.
fn payload(app: &Path, ending: &str) -> Result<(Source, String), PlanError> {
    let ends_in = |ending: &str| app.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
    let own_name = |app: &Path| app.file_name().unwrap_or_default().to_string_lossy().into_owned();
    match ending {
        "" if ends_in("zip") => Ok((Source::Archive(app.into()), ".".into())),
        "" => Ok((Source::Directory(app.into()), ".".into())),
        _ if ends_in("zip") => Ok((
            Source::Archive(app.into()),
            own_name(&app.with_extension("")).trim_end_matches(&format!(".{ending}")).to_owned()
                + "."
                + ending,
        )),
        "apk" if ends_in(ending) => Ok((Source::File(app.into()), own_name(app))),
        _ if ends_in(ending) => Ok((Source::Directory(app.into()), own_name(app))),
        _ => Err(PlanError::new(format!("{} is neither an .{ending} nor a .zip", app.display()))),
    }
}
