use std::fs;
use std::path::PathBuf;

use gyre_core::job::{Job, SharedPayload, Shell, Source};
use gyre_plan::{CompletedItem, Plan, PlanError, Request};
use serde_json::json;

pub const ONE_ITEM: &str = r#"<ItemGroup><HelixWorkItem Include="a" Command="true" /></ItemGroup>"#;

/// A folder with a Helix project, whose body starts on line 2.
pub struct Repo {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    pub request: Request,
}

impl Repo {
    pub fn new(body: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(folder.path()).unwrap();
        let request = Request { spec: root.join("tests.proj"), ..Request::default() };
        let project = format!(
            "<Project Sdk=\"Microsoft.DotNet.Helix.Sdk\" DefaultTargets=\"Test\">\n{body}\n</Project>"
        );
        Self { _folder: folder, root, request }.file("tests.proj", &project)
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.request.properties.push((name.into(), value.into()));
        self
    }

    pub fn queues(mut self, queues: &[&str]) -> Self {
        self.request.queues = queues.iter().map(|queue| queue.parse().unwrap()).collect();
        self
    }

    pub fn plan(&self) -> Plan {
        gyre_plan::plan(&self.request).unwrap()
    }

    pub fn job(&self) -> Job<Source> {
        let [job] = self.plan().jobs.try_into().unwrap();
        job
    }

    pub fn error(&self) -> PlanError {
        gyre_plan::plan(&self.request).unwrap_err()
    }

    /// Each job as its queue and its items' commands.
    pub fn summary(&self) -> Vec<String> {
        let commands =
            |job: &Job<Source>| job.items.iter().map(|item| &*item.command).collect::<Vec<_>>().join(", ");
        self.plan().jobs.iter().map(|job| format!("{}: {}", job.queue, commands(job))).collect()
    }
}

#[test]
fn plans_the_manuals_hello_world() {
    let job = Repo::new(
        r#"<PropertyGroup>
          <HelixSource>pr/testing/</HelixSource><HelixType>test/stuff</HelixType><HelixBuild>23456.01</HelixBuild>
          <HelixTargetQueues>Windows.10.Amd64.Open</HelixTargetQueues>
        </PropertyGroup>
        <ItemGroup>
          <HelixWorkItem Include="Hello World!"><Command>echo 'Hai Wurld!'</Command></HelixWorkItem>
          <HelixProperties Include="team" Value="blue" />
        </ItemGroup>"#,
    )
    .job();
    assert_eq!((job.queue.as_str(), job.setup.shell), ("Windows.10.Amd64.Open", Shell::Cmd));
    assert_eq!(
        [&job.labels.source, &job.labels.kind, &job.labels.build],
        ["pr/testing/", "test/stuff", "23456.01"]
    );
    assert_eq!(job.labels.properties["team"], "blue");
    assert_eq!([&job.items[0].name, &job.items[0].command], ["Hello World!", "echo 'Hai Wurld!'"]);
    assert_eq!(job.items[0].timeout_seconds, 300.0);
}

pub const QUEUES: &str = r#"
    <PropertyGroup><HelixTargetQueues>a,Windows.b+(c)d@host/image:1</HelixTargetQueues></PropertyGroup>
    <ItemGroup>
      <HelixTargetQueue Include="e" AdditionalProperties="Bits=32;Mode=x" />
      <HelixWorkItem Include="item" Command="$(IsPosixShell)$(Bits)$(Mode)" />
    </ItemGroup>"#;

#[test]
fn evaluates_once_for_each_queue() {
    assert_eq!(
        Repo::new(QUEUES).summary(),
        ["e: true32x", "a: true", "Windows.b: false", "(c)d@host/image:1: true"]
    );
}

#[test]
fn requested_queues_replace_the_projects() {
    let local = format!("local: {}", cfg!(unix));
    assert_eq!(Repo::new(QUEUES).queues(&["E", "local"]).summary(), ["e: true32x", &local]);
    assert_eq!(Repo::new(QUEUES).property("HelixTargetQueue", "z").summary(), ["z: true"]);

    let single =
        format!("<PropertyGroup><HelixTargetQueue>Windows</HelixTargetQueue></PropertyGroup>{ONE_ITEM}");
    assert_eq!(Repo::new(&single).summary(), ["Windows: true"]);
    assert_eq!(Repo::new(&single).queues(&["(x)y@z"]).summary(), ["(x)y@z: true"]);
    assert_eq!(Repo::new(ONE_ITEM).summary(), ["local: true"]);
}

#[test]
fn a_doubled_semicolon_is_literal_only_where_it_was_typed() {
    let job = Repo::new(
        r#"<PropertyGroup>
          <Open>cd x;</Open>
          <HelixPreCommands>$(Open);if a;; then b;; fi;c%3Bd</HelixPreCommands>
          <HelixPreCommands>$(HelixPreCommands);$(Empty);@(Line)</HelixPreCommands>
        </PropertyGroup>
        <ItemGroup>
          <Line Include="e;;f" />
          <HelixWorkItem Include="a" Command="g;;h" PreCommands="$(Open);a;;b;c;;;d" PostCommands="a%3Bb%3B%3Bc" />
        </ItemGroup>"#,
    )
    .job();
    assert_eq!(job.setup.pre_commands, ["cd x", "if a; then b; fi", "c;d", "e", "f"]);
    assert_eq!(job.items[0].command, "g;;h");
    assert_eq!(job.items[0].options().pre_commands, ["cd x", "a;b", "c;", "d"]);
    assert_eq!(job.items[0].options().post_commands, ["a", "b;c"]);
}

#[test]
fn maps_payloads_and_options() {
    let repo = Repo::new(
        r#"<ItemGroup>
          <HelixCorrelationPayload Include="some\dir" Destination="x" IncludeDirectoryName="true" />
          <HelixCorrelationPayload Include="a.zip" />
          <HelixCorrelationPayload Include="a.zip" AsArchive="false" Destination="y\z" />
          <HelixCorrelationPayload Include="label" Uri="http://localhost/a.zip?k=v" />
          <HelixWorkItem Include="suite/one" Command="x" PayloadDirectory="some\dir" PayloadArchive="a.zip" Timeout="1:30"
                         ExpectedExitCode="100" TestFailureExitCodes="1;2" ResultFiles="out/*.xml" Suite="s" />
          <HelixWorkItem Include="two" Command="x" PayloadArchive="a.zip" />
        </ItemGroup>"#,
    );
    let repo = repo.file("some/dir/f", "").file("a.zip", "").property("FailOnTestFailure", "False");
    let (job, dir, zip) = (repo.job(), repo.root.join("some/dir"), repo.root.join("a.zip"));
    let shared = [
        (Source::Directory(dir.clone()), "x/dir"),
        (Source::Archive(zip.clone()), ""),
        (Source::File(zip.clone()), "y/z"),
        (Source::Url("http://localhost/a.zip?k=v".into()), ""),
    ];
    assert_eq!(
        job.setup.shared,
        shared.map(|(payload, to)| SharedPayload { payload, destination: to.into() })
    );
    let (one, options) = (&job.items[0], job.items[0].options());
    assert_eq!((&*one.name, one.timeout_seconds, one.suite()), ("suite/one", 5400.0, "s"));
    assert_eq!(
        [&one.payload, &job.items[1].payload],
        [&Some(Source::Directory(dir)), &Some(Source::Archive(zip))]
    );
    assert_eq!((options.expected_exit_code, &options.test_failure_exit_codes[..]), (100, &[1, 2][..]));
    assert_eq!(options.result_globs, ["out/*.xml"]);
    assert!(!job.setup.policy.fail_on_test_failure && job.setup.policy.fail_on_item_failure);
}

#[test]
fn arcade_repositories_get_their_layout_and_versions() {
    let repo = Repo::new(r#"<ItemGroup><HelixWorkItem Include="a" Command="$(Pinned) $(Late) $(NETCoreSdkVersion)" /></ItemGroup>"#)
        .file("global.json", r#"{"tools": {"dotnet": "10.0.100"}}"#)
        .file("Directory.Build.props", r#"<Project><Import Project="Sdk.props" Sdk="Microsoft.DotNet.Arcade.Sdk" /></Project>"#)
        .file("Directory.Build.targets", "<Project><PropertyGroup><Late>late</Late></PropertyGroup></Project>")
        .file("eng/Versions.props", "<Project><PropertyGroup><Pinned>1.2</Pinned></PropertyGroup></Project>");
    assert_eq!(repo.summary(), ["local: 1.2 late 10.0.100"]);
}

#[test]
fn errors_name_the_cause_and_the_line() {
    let item =
        |attributes: &str| format!("<ItemGroup>\n<HelixWorkItem Include='a' {attributes} /></ItemGroup>");
    for (body, cause) in [
        (item(""), "has no Command"),
        (item("Command='x' Timeout='5m'"), "not a time span"),
        (item("Command='x' PayloadDirectory='absent'"), "does not exist"),
        (item("Command='x' Condition='1 +'"), "in the condition"),
        (item("Command='$(A.Frobnicate())'"), "Frobnicate"),
        (format!("{ONE_ITEM}\n{ONE_ITEM}"), "two work items"),
        (
            format!(
                "{ONE_ITEM}<PropertyGroup>\n<FailOnTestFailure>flase</FailOnTestFailure></PropertyGroup>"
            ),
            "flase",
        ),
        ("\n<Import Project='absent.props' />".into(), "absent.props"),
        ("\n<Itemgroup />".into(), "<Itemgroup>"),
        ("<ItemGroup>\n<XHarnessApkToTest Include='a.apk' /></ItemGroup>".into(), "package name"),
        ("<Target Name='T' BeforeTargets='CoreTest'>\n<Compiled /></Target>".into(), "Compiled"),
    ] {
        let error = Repo::new(&body).error();
        assert!(error.message.contains(cause), "{error}");
        assert_eq!(error.location.as_ref().map(|place| place.line), Some(3), "{error}");
    }
}

pub const HOOKS: &str = r#"
    <PropertyGroup><HelixTargetQueues>a;b</HelixTargetQueues></PropertyGroup>
    <Target Name="Add" BeforeTargets="CoreTest" Condition="'$(HelixTargetQueue)' != ''">
      <Exec Command="echo $(HelixTargetQueue)" ConsoleToMSBuild="true" StandardOutputImportance="low">
        <Output TaskParameter="ConsoleOutput" PropertyName="Heard" />
      </Exec>
      <ItemGroup><HelixWorkItem Include="item" Command="echo $(Heard)" /></ItemGroup>
    </Target>
    <Target Name="Sent" AfterTargets="CoreTest" Condition="'$(HelixTargetQueue)' != ''">
      <Message Importance="high" Text="$(HelixTargetQueue)=$(HelixJobId) @(SentJob->'%(WorkItemCount)')" />
    </Target>
    <Target Name="Done" AfterTargets="Test" Condition="'$(HelixTargetQueue)' == ''">
      <Message Importance="high" Text="@(CompletedWorkItem->'%(Identity) %(HelixTargetQueue) %(Failed)')" />
    </Target>"#;

#[test]
fn hooks_run_before_sending_after_it_and_at_the_end() {
    let repo = Repo::new(HOOKS);
    assert_eq!(repo.summary(), ["a: echo a", "b: echo b"]);
    let plan = repo.plan();
    assert!(
        plan.notes.is_empty() && plan.warnings[0].contains("planning ran the project's Exec"),
        "{plan:?}"
    );

    let mut hooks = plan.hooks.unwrap();
    assert_eq!(hooks.after_send(&[Some("1".into()), Some("2".into())]).unwrap().notes, ["a=1 1", "b=2 1"]);
    let items =
        [0, 1].map(|job| CompletedItem { job, name: "item".into(), failed: job == 1, ..Default::default() });
    assert_eq!(hooks.after_completion(&items).unwrap().notes, ["1/item a false;2/item b true"]);
    assert!(Repo::new(ONE_ITEM).plan().hooks.is_none());
}

#[test]
fn a_project_may_drive_helix_projects() {
    let driver = r#"<Project><Target Name="Send">
        <ItemGroup><Mode Include="fast;slow" /></ItemGroup>
        <MSBuild Projects="tests.proj" Properties="Mode=%(Mode.Identity);HelixTargetQueues=q" />
      </Target></Project>"#;
    let mut repo = Repo::new(r#"<ItemGroup><HelixWorkItem Include="a" Command="$(Mode)" /></ItemGroup>"#)
        .file("all.proj", driver);
    repo.request.spec = repo.root.join("all.proj");
    assert_eq!(repo.summary(), ["q: fast", "q: slow"]);
}

#[test]
fn eval_answers_in_msbuilds_shape() {
    let repo = Repo::new(r#"<ItemGroup><I Include="a/b.c" M="$(P)" /></ItemGroup>"#).property("P", "x%3By");
    let eval = |items: &[String]| {
        gyre_plan::eval(&repo.request.spec, &repo.request.properties, &[], items, &["P".into()])
    };
    assert_eq!(eval(&[]).unwrap(), json!("x;y"));
    let answer = eval(&["I,None".into()]).unwrap();
    assert_eq!([&answer["Properties"], &answer["Items"]["None"]], [&json!({"P": "x;y"}), &json!([])]);
    assert_eq!(
        ["Identity", "M", "Filename"].map(|name| &answer["Items"]["I"][0][name]),
        ["a/b.c", "x;y", "b"]
    );
}

#[test]
fn warns_of_what_msbuild_would_drop_unseen() {
    let repo = Repo::new(
        r#"<ItemGroup><HelixWorkItem Include="a;why?" Command="echo $(date +%s)" Timeout="1800" /></ItemGroup>
        <Target Name="More" BeforeTargets="CoreTests" />"#,
    );
    let warnings = repo.plan().warnings.join("\n");
    for expected in [
        "%24(date +%s)",
        "adds no HelixWorkItem",
        "means 1800 days",
        "tests.proj:3:9: this target hooks on to `CoreTests`",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[test]
fn takes_the_retry_rules_that_the_project_names() {
    let rules = r#"{"version": 1, "defaultOnFailure": "rerun"}"#;
    let job =
        Repo::new(ONE_ITEM).file("r.json", rules).property("HelixTestConfigurationFilePath", "r.json").job();
    assert_eq!(job.setup.retry_rules.as_deref(), Some(rules));
}
