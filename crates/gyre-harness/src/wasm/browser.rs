//! Starting a browser on a page. All but Safari start directly, since a WebDriver doubles the time.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::safari::Session;
use crate::exit::{Result, bail};
use crate::options::{Args, Kind, Opt, opt};
use crate::process::{self, Call, Child};
use crate::{files, log};

const BROWSER: Opt =
    opt("browser|b", Kind::Choice(&["Chrome", "Firefox", "Edge", "Safari"]), "The browser (Chrome)");
const PATH: Opt = opt("browser-path", Kind::Text, "The browser's program, if it is not on PATH");
const ARG: Opt = opt("browser-arg", Kind::Text, "An argument for the browser; may be repeated");
pub const PAGE: Opt = opt("html-file", Kind::Text, "The page to open, within the app (index.html)");
pub const DEBUGGER: Opt =
    opt("debugger|d", Kind::Integer, "Show the browser, and let a debugger use this port");
pub const NO_QUIT: Opt = opt("no-quit", Kind::Switch, "Show the browser, and wait for it to be closed");
const NO_HEADLESS: Opt = opt("no-headless", Kind::Switch, "Show the browser");
const NO_INCOGNITO: Opt = opt("no-incognito", Kind::Switch, "Use an ordinary window");
const THROTTLING: Opt =
    opt("background-throttling", Kind::Switch, "Show the browser, and let it slow timers");
const LOAD_STRATEGY: Opt =
    opt("pageLoadStrategy", Kind::Text, "No effect: nothing waits for the page to load");
pub const OPTIONS: &[Opt] =
    &[BROWSER, PATH, ARG, PAGE, DEBUGGER, NO_QUIT, NO_HEADLESS, NO_INCOGNITO, THROTTLING, LOAD_STRATEGY];

const CHROMIUM_FLAGS: &str = "--allow-insecure-localhost --disable-breakpad --disable-dev-shm-usage \
    --disable-component-extensions-with-background-pages --disable-extensions --disable-features=TranslateUI \
    --disable-ipc-flooding-protection --force-color-profile=srgb --metrics-recording-only --no-first-run \
    --no-default-browser-check --disable-background-networking --disable-component-update --disable-sync \
    --disable-popup-blocking --password-store=basic --use-mock-keychain";
const UNTHROTTLED_FLAGS: &str = "--disable-background-timer-throttling --disable-backgrounding-occluded-windows \
    --disable-renderer-backgrounding --enable-features=NetworkService,NetworkServiceInProcess";
const THROTTLED_FLAGS: &str = "--enable-features=IntensiveWakeUpThrottling:grace_period_seconds/1";
/// What a fresh profile would otherwise fetch, send or ask.
const FIREFOX_FEATURES_OFF: &str = "app.normandy.enabled app.update.auto browser.aboutwelcome.enabled \
    browser.safebrowsing.malware.enabled browser.safebrowsing.phishing.enabled browser.shell.checkDefaultBrowser \
    datareporting.policy.dataSubmissionEnabled dom.disable_open_during_load extensions.update.enabled \
    network.captive-portal-service.enabled network.connectivity-service.enabled toolkit.telemetry.enabled";

/// Dropped in this order: the session, the process tree, the profile.
pub struct Browser {
    _session: Option<Session>,
    pub process: Child,
    _profile: TempDir,
}

pub fn name(args: &Args) -> &str {
    args.text(BROWSER).unwrap_or("Chrome")
}

pub fn find(args: &Args) -> Result<PathBuf> {
    let usual: &[&str] = match name(args) {
        "Safari" if args.has(PATH) => bail!(INVALID_ARGUMENTS, "--browser-path does not apply to Safari"),
        "Safari" => &["safaridriver"],
        "Firefox" => &[
            "firefox",
            "firefox-esr",
            "/Applications/Firefox.app/Contents/MacOS/firefox",
            r"C:\Program Files\Mozilla Firefox\firefox.exe",
        ],
        "Edge" => &[
            "microsoft-edge",
            "msedge",
            "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
            r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
        ],
        _ => &[
            "chrome",
            "google-chrome",
            "chromium",
            "chromium-browser",
            "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
            r"C:\Program Files\Google\Chrome\Application\chrome.exe",
        ],
    };
    match (args.text(PATH), name(args)) {
        (Some(given), _) => match process::locate(&[given]) {
            Some(program) => Ok(program),
            None => bail!(INVALID_ARGUMENTS, "--browser-path names no program: {given}"),
        },
        (None, name) => match process::locate(usual) {
            Some(program) => Ok(program),
            None if name == "Safari" => {
                bail!(INVALID_ARGUMENTS, "Safari needs macOS, with safaridriver on PATH")
            }
            None => bail!(
                APP_LAUNCH_FAILURE,
                "Cannot find {name}: put `{}` on PATH or set --browser-path",
                usual[0]
            ),
        },
    }
}

pub fn open(args: &Args, program: &Path, url: &str) -> Result<Browser> {
    let profile = files::scratch()?;
    if name(args) == "Safari" {
        let (session, process) = Session::open(program, url)?;
        return Ok(Browser { _session: Some(session), process, _profile: profile });
    }
    let is_shown = [NO_HEADLESS, DEBUGGER, NO_QUIT, THROTTLING].into_iter().any(|option| args.has(option));
    let call = Call::new(program)
        .args(args.all(ARG))
        .args((!is_shown).then_some("--headless"))
        .args(args.integer(DEBUGGER).map(|port| format!("--remote-debugging-port={port}")))
        .env("LANGUAGE", super::locale(args));
    let call = match name(args) {
        "Firefox" => firefox(call, args, profile.path())?,
        _ => chromium(call, args, profile.path()),
    };
    // The run keeps its own time limit, and `--no-quit` has none.
    let process = call.arg(url).timeout(process::NO_LIMIT).spawn()?;
    Ok(Browser { _session: None, process, _profile: profile })
}

fn chromium(call: Call, args: &Args, profile: &Path) -> Call {
    let is_contained = log::is_true("DOTNET_RUNNING_IN_CONTAINER") || Path::new("/.dockerenv").exists();
    let has_profile = args.all(ARG).any(|word| word.starts_with("--user-data-dir"));
    let private = if name(args) == "Edge" { "--inprivate" } else { "--incognito" };
    call.args(CHROMIUM_FLAGS.split(' '))
        .args(if args.has(THROTTLING) { THROTTLED_FLAGS } else { UNTHROTTLED_FLAGS }.split(' '))
        .args((!args.has(NO_INCOGNITO)).then_some(private))
        .args(is_contained.then_some("--no-sandbox"))
        .args((!has_profile).then(|| format!("--user-data-dir={}", profile.display())))
        .arg(format!("--lang={}", super::locale(args)))
}

fn firefox(call: Call, args: &Args, profile: &Path) -> Result<Call> {
    let off = FIREFOX_FEATURES_OFF.split(' ').map(|name| (name, false.into()));
    let set: [(&str, serde_json::Value); 2] =
        [("dom.max_script_run_time", 0.into()), ("intl.accept_languages", super::locale(args).into())];
    let preferences = off.chain(set).map(|(name, value)| format!("user_pref(\"{name}\", {value});\n"));
    files::write(&profile.join("user.js"), preferences.collect::<String>())?;
    let private = (!args.has(NO_INCOGNITO)).then_some("-private-window");
    Ok(call.args(["--no-remote", "--profile"]).arg(profile).args(private))
}
