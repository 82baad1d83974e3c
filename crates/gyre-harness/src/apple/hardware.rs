//! Listing the phones, watches and other devices that the Mac can reach.

use super::target::{Device, Form, IOS, Os, TVOS, WATCHOS, XROS};
use super::tools::{Tools, devicectl_json, elements, text, written_by};
use crate::exit::{Context, Result};
use crate::options::{Args, Kind, Opt, opt};

const SWITCH_WORDS: &[&str] = &["true", "yes", "on", "1", "false", "no", "off", "0"];
pub const WIRELESS: Opt =
    opt("wireless|include-wireless-devices", Kind::Optional(SWITCH_WORDS), "Also use devices on the network");

pub fn list(tools: &Tools, args: &Args) -> Result<Vec<Device>> {
    let wireless = args.text(WIRELESS).is_some_and(|word| !SWITCH_WORDS[4..].contains(&word));
    match tools.mlaunch([format!("--list-wireless-devices={wireless}")]) {
        Some(call) => {
            let options = ["--output-format=XML", "--timeout=0.5", "--list-extra-data"];
            from_mlaunch(&written_by(|file| call.arg(format!("--listdev={file}")).args(options))?)
        }
        None => from_devicectl(tools, wireless),
    }
}

fn from_devicectl(tools: &Tools, wireless: bool) -> Result<Vec<Device>> {
    let listed = devicectl_json(tools.xcrun(["devicectl", "list", "devices"]))?;
    let devices = elements(&listed["devices"]).filter_map(|entry| {
        let [link, software, hardware] =
            ["connection", "device", "hardware"].map(|part| &entry[format!("{part}Properties")]);
        let os = Os::named(text(&hardware["platform"]))?;
        let (name, version) = (text(&software["name"]), text(&software["osVersionNumber"]));
        let is_paired = link["pairingState"] == "paired";
        let is_ready = is_paired
            && link["tunnelState"] != "unavailable"
            && software["developerModeStatus"] != "disabled";
        let is_wanted =
            hardware["reality"] != "simulated" && (wireless || link["transportType"] != "localNetwork");
        let device = Device::new(Form::Device, os, hardware["udid"].as_str()?, name, version);
        is_wanted.then_some(Device { is_paired, is_ready, ..device })
    });
    Ok(devices.collect())
}

fn from_mlaunch(xml: &str) -> Result<Vec<Device>> {
    let document = roxmltree::Document::parse(xml).cannot("read mlaunch's list of devices")?;
    let devices = document.root_element().children().filter_map(|entry| {
        let field = |name: &str| entry.children().find(|node| node.has_tag_name(name))?.text();
        let says = |name, word: &str| field(name).is_some_and(|text| text.eq_ignore_ascii_case(word));
        let os = match field("DeviceClass")? {
            "iPhone" | "iPad" | "iPod" => IOS,
            "AppleTV" => TVOS,
            "Watch" => WATCHOS,
            "xrOS" | "RealityDevice" => XROS,
            _ => return None,
        };
        let is_paired = says("IsPaired", "true");
        let is_ready = is_paired && !says("IsLocked", "true") && !says("IsUsableForDebugging", "false");
        let device = Device::new(
            Form::Device,
            os,
            field("DeviceIdentifier")?,
            field("Name")?,
            field("ProductVersion")?,
        );
        Some(Device { is_paired, is_ready, ..device })
    });
    Ok(devices.collect())
}
