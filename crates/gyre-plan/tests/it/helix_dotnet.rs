//! The parts of the Helix SDK that involve .NET: feeds, test projects and real MSBuild.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use gyre_core::job::Source;
use gyre_plan::CompletedItem;

use crate::helix::{HOOKS, ONE_ITEM, QUEUES, Repo};

/// Serves these paths, and 404 for any other, for a bounded number of requests.
fn feed(files: &'static [(&str, &str)]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(100).map(Result::unwrap) {
            let head =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let request = head.collect::<Vec<_>>().remove(0);
            let file = files.iter().find(|(path, _)| request.split(' ').nth(1) == Some(path));
            let (status, body) = file.map_or((404, ""), |(_, body)| (200, body));
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    address
}

#[test]
fn finds_dotnet_on_the_feeds() {
    let feed = feed(&[
        ("/public/Sdk/LTS/latest.version", "c0ffee\r\n10.0.100-rtm.1\r\n"),
        ("/public/Sdk/10.0.100-rtm.1/productVersion.txt", "10.0.100"),
        ("/public/Sdk/10.0.100-rtm.1/dotnet-sdk-10.0.100-linux-musl-arm64.tar.gz", ""),
        ("/public/Sdk/10.0.100-rtm.1/dotnet-sdk-10.0.100-win-x64.zip", ""),
        ("/private/Runtime/6.0.1/dotnet-runtime-6.0.1-linux-musl-arm64.tar.gz?sig=secret", ""),
    ]);
    let repo = Repo::new(&format!(
        r#"<PropertyGroup>
          <HelixTargetQueues>(Alpine.Arm64)Ubuntu@image;Windows.Amd64</HelixTargetQueues>
          <DotNetCliFeeds>{feed}/public/</DotNetCliFeeds><IncludeDotNetCli>true</IncludeDotNetCli>
          <DotNetCliPackageType>SDK</DotNetCliPackageType><DotNetCliChannel>lts</DotNetCliChannel>
          <DotNetCliVersion>latest</DotNetCliVersion><HelixPreCommands>first</HelixPreCommands>
        </PropertyGroup>
        <ItemGroup>
          <AdditionalDotNetPackage Include="6.0.1" Condition="$(IsPosixShell)" />
          <AdditionalDotNetPackageFeed Include="{feed}/private" SasToken="sig=secret" />
        </ItemGroup>{ONE_ITEM}"#
    ));
    let [alpine, windows] = repo.plan().jobs.try_into().unwrap();
    let shared = alpine.setup.shared.iter().chain(&windows.setup.shared);
    let expected = [
        "private/Runtime/6.0.1/dotnet-runtime-6.0.1-linux-musl-arm64.tar.gz?sig=secret",
        "public/Sdk/10.0.100-rtm.1/dotnet-sdk-10.0.100-linux-musl-arm64.tar.gz",
        "public/Sdk/10.0.100-rtm.1/dotnet-sdk-10.0.100-win-x64.zip",
    ];
    assert_eq!(
        shared.map(|shared| (shared.payload.clone(), &*shared.destination)).collect::<Vec<_>>(),
        expected.map(|path| (Source::Url(format!("{feed}/{path}")), "dotnet-cli"))
    );
    assert_eq!(
        alpine.setup.pre_commands[..2],
        ["first", r#"export DOTNET_ROOT="$HELIX_CORRELATION_PAYLOAD/dotnet-cli""#]
    );
    assert_eq!(windows.setup.pre_commands[2], r#"set "PATH=%DOTNET_ROOT%;%PATH%""#);

    let error = repo.property("DotNetCliVersion", "9.9.9").error().to_string();
    assert!(error.contains("no feed has the .NET sdk 9.9.9") && !error.contains("secret"), "{error}");
}

#[test]
fn a_monitored_job_is_named_and_neither_awaited_nor_reported() {
    let mut repo = Repo::new(ONE_ITEM).queues(&["q"]);
    for (name, value) in [
        ("EnableHelixJobMonitor", "true"),
        ("HelixSource", "mine"),
        ("TestRunNamePrefix", "Unit "),
        ("MaxRetryCount", "2"),
        ("EnableAzurePipelinesReporter", "true"),
    ] {
        repo = repo.property(name, value);
    }
    let job = repo.job();
    let sending = repo.plan().sending;
    assert_eq!((sending.wait, sending.reporter), (false, Some(false)));
    assert_eq!((&*job.labels.source, job.setup.policy.retries_on_failure), ("mine", 2));
    assert_eq!(job.labels.properties["TestRunName"], "Unit q");
}

const PROGRAM: &str = r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
      <OutputType>Exe</OutputType><TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
      <UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit><AssemblyName>Some $(Flavor)Tests</AssemblyName>
    </PropertyGroup></Project>"#;

fn with_program(repo: Repo) -> Repo {
    repo.file("t/t.csproj", PROGRAM)
        .file("t/Program.cs", r#"System.Console.Write(string.Join("|", args));"#)
        .file("NuGet.config", "<configuration><packageSources><clear /></packageSources></configuration>")
}

#[test]
#[ignore = "needs dotnet"]
#[cfg(unix)]
fn publishes_test_projects() {
    let repo = with_program(Repo::new(
        r#"<PropertyGroup>
          <MTPAdditionalArguments>--report-trx</MTPAdditionalArguments><MTPWorkItemTimeout>0:10</MTPWorkItemTimeout>
          <XUnitRunnerPackage>runner.nupkg</XUnitRunnerPackage>
        </PropertyGroup>
        <ItemGroup>
          <MTPProject Include="t\t.csproj" Arguments="--own" PreCommands="before" />
          <XUnitProject Include="t\t.csproj" AdditionalProperties="Flavor=X" />
        </ItemGroup>"#,
    ))
    .file("runner.nupkg", "");
    let job = repo.job();
    let [platform, xunit] = &job.items[..] else { panic!("{job:?}") };
    assert_eq!((&*platform.name, platform.timeout_seconds), ("Some Tests.dll", 600.0));
    assert_eq!(platform.options().pre_commands, ["before"]);
    let Some(Source::Directory(folder)) = &platform.payload else { panic!("{platform:?}") };
    let ran = std::process::Command::new("sh")
        .args(["-c", &platform.command])
        .current_dir(folder)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stdout), "--results-directory|.|--report-trx|--own", "{ran:?}");

    assert_ne!(xunit.payload, platform.payload);
    assert!(
        xunit.command.ends_with("/xunit.console.dll\" 'Some XTests.dll' -nocolor -xml testResults.xml"),
        "{xunit:?}"
    );
    assert!(xunit.options().expects_results);
    assert_eq!(job.setup.shared[0].destination, "xunit-runner");

    let error = repo.file("t/Program.cs", "\nnot C#").error();
    assert_eq!(
        error.location.as_ref().map(|at| (at.file.ends_with("Program.cs"), at.line)),
        Some((true, 2)),
        "{error}"
    );
}

fn with_msbuild(mut repo: Repo) -> Repo {
    repo.request.msbuild = true;
    repo
}

#[test]
#[ignore = "needs dotnet"]
fn real_msbuild_plans_the_same_jobs() {
    let repo = Repo::new(&format!(
        r#"{QUEUES}
        <PropertyGroup>
          <Open>cd x;</Open><HelixPreCommands>$(Open);if a;; then b%3B fi;$(Given);@(Line)</HelixPreCommands>
          <HelixType>t</HelixType><FailOnTestFailure>false</FailOnTestFailure>
        </PropertyGroup>
        <ItemDefinitionGroup><HelixWorkItem Timeout="0:7" /></ItemDefinitionGroup>
        <ItemGroup>
          <Line Include="l1;l2" />
          <HelixProperties Include="k" Value="100%25 é" />
          <HelixCorrelationPayload Include="dir" Destination="x" />
          <HelixWorkItem Include="a/b %3B" PayloadDirectory="dir" PreCommands="$(Open);p;;q"><Command>a\b
          	"c" %2541</Command></HelixWorkItem>
        </ItemGroup>"#
    ));
    let repo = repo.file("dir/f", "").property("Given", r#"g1;g2, "x" y\"#);
    let native = repo.plan().jobs;
    let repo = with_msbuild(repo);
    assert_eq!(repo.plan().jobs, native);
    assert_eq!(repo.queues(&["e"]).plan().jobs, native[..1]);
}

#[test]
#[ignore = "needs dotnet"]
fn real_msbuild_runs_compiled_tasks_and_builds_programs() {
    let repo = with_program(Repo::new(
        r#"<UsingTask TaskName="Pick" TaskFactory="RoslynCodeTaskFactory" AssemblyFile="$(MSBuildToolsPath)/Microsoft.Build.Tasks.Core.dll">
          <ParameterGroup><Name Output="true" /></ParameterGroup><Task><Code Type="Fragment">Name = "picked";</Code></Task>
        </UsingTask>
        <Target Name="Add" BeforeTargets="CoreTest" Condition="'$(HelixTargetQueue)' != ''">
          <Pick><Output TaskParameter="Name" PropertyName="Name" /></Pick>
          <MSBuild Projects="t/t.csproj" Targets="Restore" Properties="Step=restore" />
          <MSBuild Projects="t/t.csproj"><Output TaskParameter="TargetOutputs" ItemName="Built" /></MSBuild>
          <ItemGroup><HelixWorkItem Include="a" Command="$(Name) @(Built->'%(Filename)')" /></ItemGroup>
        </Target>"#,
    ));
    assert!(repo.error().help.unwrap().contains("--msbuild"));
    assert_eq!(with_msbuild(repo).summary(), ["local: picked Some Tests"]);
}

#[test]
#[ignore = "needs dotnet"]
fn real_msbuild_hears_of_the_outcome_and_its_errors_have_a_place() {
    let repo = with_msbuild(Repo::new(HOOKS));
    let mut hooks = repo.plan().hooks.unwrap();
    hooks.after_send(&[Some("1".into()), Some("2".into())]).unwrap();
    let items = [CompletedItem { job: 1, name: "a;b".into(), failed: true, ..Default::default() }];
    assert_eq!(hooks.after_completion(&items).unwrap().notes, ["2/a;b b true"]);

    let error =
        with_msbuild(Repo::new("<Target Name='T' BeforeTargets='Build'>\n<Error Text='no' /></Target>"))
            .error();
    assert_eq!(error.location.as_ref().map(|at| at.line), Some(3), "{error}");
}
