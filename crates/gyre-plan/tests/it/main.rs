mod device_tests;
mod finding;
mod folder;
mod gyre_toml;
mod helix;
mod helix_dotnet;
mod quoting;
