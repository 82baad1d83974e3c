//! Targets, such as `ios-simulator-64_17.2`, and the devices that they stand for.

use std::path::PathBuf;

use super::tools::Tools;
use super::{hardware, simulators};
use crate::exit::{Result, bail};
use crate::options::{Args, Kind, Opt, opt};
use crate::record::{self, Record};
use crate::sharing;

pub const DEVICE: Opt = opt("device", Kind::Text, "The device's name or UDID");

#[derive(Debug, PartialEq)]
pub struct Os {
    /// As in a runtime's identifier. In lower case, as in a target.
    pub name: &'static str,
    /// As in the identifier of a runtime's download.
    pub sdk: &'static str,
    pub simulator_type: &'static str,
}

pub const IOS: &Os = &Os { name: "iOS", sdk: "iPhone", simulator_type: "iPhone-11-Pro" };
pub const TVOS: &Os = &Os { name: "tvOS", sdk: "AppleTV", simulator_type: "Apple-TV-1080p" };
pub const WATCHOS: &Os = &Os { name: "watchOS", sdk: "Watch", simulator_type: "Apple-Watch-Series-5-40mm" };
pub const XROS: &Os = &Os { name: "xrOS", sdk: "xrOS", simulator_type: "Apple-Vision-Pro" };
const MACOS: &Os = &Os { name: "macOS", sdk: "", simulator_type: "" };

impl Os {
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = if name == "visionOS" { XROS.name } else { name };
        [IOS, TVOS, WATCHOS, XROS].into_iter().find(|os| os.name.eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Simulator,
    Device,
    Catalyst,
}

#[derive(Clone, Debug)]
pub struct Device {
    pub form: Form,
    pub os: &'static Os,
    pub udid: String,
    pub name: String,
    pub version: String,
    pub is_paired: bool,
    /// A simulator that has booted, or hardware that can be used.
    pub is_ready: bool,
    /// A simulator's type.
    pub model: String,
    pub system_log: Option<PathBuf>,
}

impl Device {
    pub fn new(form: Form, os: &'static Os, udid: &str, name: &str, version: &str) -> Self {
        let [udid, name, version, model] = [udid, name, version, ""].map(str::to_owned);
        Self { form, os, udid, name, version, model, is_paired: false, is_ready: false, system_log: None }
    }
}

/// A version in the form that sorts rightly, so that 18 comes after 9.
pub fn numbers(version: &str) -> Vec<u32> {
    version.split(['.', '-', '_']).map_while(|part| part.parse().ok()).collect()
}

pub struct Target<'a> {
    text: &'a str,
    pub form: Form,
    pub os: &'static Os,
    pub version: Option<&'a str>,
}

impl<'a> Target<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let (name, version) =
            text.split_once('_').map_or((text, None), |(name, version)| (name, Some(version)));
        let found = match name.split_once('-') {
            None if name == "maccatalyst" => Some((Form::Catalyst, MACOS)),
            Some(("ios", "simulator-64")) => Some((Form::Simulator, IOS)),
            Some((os, "simulator")) => Os::named(os).map(|os| (Form::Simulator, os)),
            Some((os, "device")) => Os::named(os).map(|os| (Form::Device, os)),
            _ => None,
        };
        match found {
            Some((form, os)) if version.is_none_or(|version| !numbers(version).is_empty()) => {
                Ok(Self { text, form, os, version })
            }
            _ => bail!(
                INVALID_ARGUMENTS,
                "'{text}' is no target. A target is maccatalyst, or ios, tvos, watchos or xros with -simulator \
                 or -device, and then any version, as in ios-simulator_17.2"
            ),
        }
    }

    /// At least one device, the best first. A simulator is made if there is none.
    pub fn devices(&self, tools: &Tools, args: &Args, record: &mut Record) -> Result<Vec<Device>> {
        (record.target, record.is_device) = (Some(self.text.into()), Some(self.form == Form::Device));
        let named = args.text(DEVICE).map(str::to_owned).or_else(sharing::held_device);
        let mut devices = match self.form {
            Form::Catalyst => {
                return Ok(vec![Device::new(self.form, MACOS, "mac", &record::machine_name(), "")]);
            }
            Form::Simulator if named.is_none() => return simulators::find_or_create(tools, self),
            Form::Simulator => simulators::list(tools)?,
            Form::Device => hardware::list(tools, args)?,
        };
        let seen: String =
            devices.iter().map(|d| format!("\n{} ({} {})", d.name, d.os.name, d.version)).collect();
        devices.retain(|device| match &named {
            Some(name) => {
                [&device.name, &device.udid].iter().any(|own| own.to_lowercase() == name.to_lowercase())
            }
            None => device.os == self.os && device.is_ready,
        });
        if devices.is_empty() {
            bail!(
                DEVICE_NOT_FOUND,
                "No usable device is {}. These were found:{seen}",
                named.as_deref().unwrap_or(self.text)
            );
        }
        // Simulators of one name exist for each runtime.
        devices.sort_by_key(|d| (self.version.is_some_and(|wanted| wanted != d.version), !d.is_ready));
        Ok(devices)
    }
}
