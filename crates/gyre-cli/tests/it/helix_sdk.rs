//! Helix projects with real .NET: the drop-in SDK, `--msbuild`, and a runtime from a feed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use crate::support::{Ran, Running, Sandbox};

const PROJECT: &str = r#"<Project Sdk="Microsoft.DotNet.Helix.Sdk" DefaultTargets="Test">
  <PropertyGroup>
    <HelixTargetQueues>one;two</HelixTargetQueues><HelixResultsDestinationDir>results</HelixResultsDestinationDir>
  </PropertyGroup>
  <ItemGroup>
    <HelixWorkItem Include="good" Command="echo kept > $HELIX_WORKITEM_UPLOAD_ROOT/a.txt" DownloadFilesFromResults="a.txt" />
    <HelixWorkItem Include="maybe" Command="exit $(Code)" Timeout="$(Limit)" Condition="'$(HelixTargetQueue)' == 'two'" />
  </ItemGroup>
  <Target Name="Sent" AfterTargets="CoreTest">
    <WriteLinesToFile File="id-$(HelixTargetQueue)" Lines="$(HelixJobId)" Overwrite="true" />
    <WriteLinesToFile File="done" Lines="@(CompletedWorkItem->'%(HelixTargetQueue) %(WorkItemName) %(Failed)')" Overwrite="true" />
  </Target>
</Project>"#;

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("DOTNET_CLI_TELEMETRY_OPTOUT", "1");
    sandbox.set("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    sandbox.write("tests.proj", PROJECT);
    sandbox
}

pub fn msbuild(sandbox: &Sandbox, properties: &str) -> Ran {
    let gyre = sandbox.command(&[]);
    let mut command = Command::new("dotnet");
    command.env_clear().envs(gyre.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("MSBuildSDKsPath", sandbox.path("sdks")).current_dir(sandbox.path(""));
    Running::of(command.args(["msbuild", "tests.proj", "-tl:off", "-nodeReuse:false", properties])).finish()
}

#[test]
#[ignore = "needs dotnet"]
fn dotnet_msbuild_runs_a_project_through_the_drop_in_sdk() {
    let sandbox = sandbox();
    sandbox.write("global.json", r#"{"msbuild-sdks": {"Microsoft.DotNet.Helix.Sdk": "9.0.0-beta.1"}}"#);
    sandbox
        .write("NuGet.config", "<configuration><packageSources><clear /></packageSources></configuration>");
    sandbox.gyre(&["helix-sdk", "install", "--into", "sdks"]).expect(0);

    msbuild(&sandbox, "-p:Code=0").expect(0);
    assert_eq!(sandbox.read(&format!("results/{}/good/a.txt", sandbox.read("id-two").trim())), "kept\n");

    let failed = msbuild(&sandbox, "-p:Code=3").expect(1);
    assert!(failed.stdout.contains("error GYRE1: Work item `maybe` on two"), "{failed:?}");
    assert_eq!(sandbox.read("done"), "one good false\ntwo good false\ntwo maybe true\n");
    msbuild(&sandbox, "-p:Code=3;FailOnWorkItemFailure=false").expect(0);
    msbuild(&sandbox, "-p:Code=3;HelixTargetQueue=two").expect(1);

    let refused = msbuild(&sandbox, "-p:Code=0;Limit=soon").expect(1);
    assert!(refused.stdout.contains("tests.proj(1,1): error GYRE2: Timeout is `soon`"), "{refused:?}");
}

#[test]
#[ignore = "needs dotnet"]
fn gyre_run_can_leave_the_project_to_msbuild() {
    let sandbox = sandbox();
    sandbox.gyre(&["plan", "--msbuild", "-p", "Configuration=Release", "-p", "Platform=x64"]).expect(0);
    let report = sandbox.gyre(&["run", "--msbuild", "-p", "Code=3", "--json"]).expect(1).json();
    assert_eq!([&report["jobs"][0]["verdict"], &report["jobs"][1]["verdict"]], ["passed", "failed"]);
    assert_eq!(sandbox.read("done"), "one good false\ntwo good false\ntwo maybe true\n");
}

/// Serves one archive under any name that ends in `.tar.gz`, for a bounded number of requests.
fn feed(archive: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(20).map(Result::unwrap) {
            let head =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let request = head.collect::<Vec<_>>().remove(0);
            let (status, body) =
                if request.contains(".tar.gz ") { (200, &archive[..]) } else { (404, &[][..]) };
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(if request.starts_with("GET") { body } else { &[] }).unwrap();
        }
    });
    address
}

#[test]
#[ignore = "needs dotnet"]
fn a_test_project_runs_on_a_runtime_from_a_feed() {
    let listed =
        String::from_utf8(Command::new("dotnet").arg("--list-runtimes").output().unwrap().stdout).unwrap();
    let root = Path::new(listed.lines().next().unwrap().split(['[', ']']).nth(1).unwrap()).join("../..");
    let pack = "tar -ch dotnet host shared/Microsoft.NETCore.App | gzip -1";
    let feed = feed(Command::new("sh").args(["-c", pack]).current_dir(root).output().unwrap().stdout);

    let sandbox = sandbox();
    sandbox
        .write("NuGet.config", "<configuration><packageSources><clear /></packageSources></configuration>");
    sandbox.write("t/Program.cs", "System.Console.WriteLine(typeof(object).Assembly.Location);");
    sandbox.write(
        "t/t.csproj",
        r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
          <OutputType>Exe</OutputType><TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
          <UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit>
        </PropertyGroup></Project>"#,
    );
    sandbox.write(
        "tests.proj",
        r#"<Project Sdk="Microsoft.DotNet.Helix.Sdk">
          <PropertyGroup><IncludeDotNetCli>true</IncludeDotNetCli></PropertyGroup>
          <ItemGroup><MTPProject Include="t/t.csproj" /></ItemGroup>
        </Project>"#,
    );
    sandbox.gyre(&["run", "-p", &format!("DotNetCliFeeds={feed}")]).expect(0);
    assert!(sandbox.log("t.dll").contains("/dotnet-cli/shared/Microsoft.NETCore.App/"));
}
