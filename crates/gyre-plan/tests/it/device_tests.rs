use gyre_core::job::Source;

use crate::helix::Repo;

fn repo(items: &str) -> Repo {
    let repo = Repo::new(&format!("<ItemGroup>\n{items}</ItemGroup>")).queues(&["local"]);
    repo.file("a b.apk", "").file("Tests.app/Info.plist", "").file("Zipped.zip", "")
}

#[test]
fn apks_and_bundles_become_items() {
    let repo = repo(
        "<XHarnessApkToTest Include='a b.apk' AndroidPackageName='net.a' TestTimeout='00:01:00' ExpectedExitCode='42' />
         <XHarnessAppBundleToTest Include='named' AppBundlePath='Tests.app' TestTarget='ios-device' />
         <XHarnessAppBundleToTest Include='Zipped.zip' TestTarget='tvos-simulator' CustomCommands='echo $app; true'
                                  WorkItemTimeout='00:05:00' />",
    );
    let [apk, bundle, zipped] = repo.job().items.try_into().unwrap();
    let seen =
        [&apk, &bundle, &zipped].map(|item| (&*item.name, &*item.options().env["app"], item.timeout_seconds));
    assert_eq!(
        seen,
        [("a b", "a b.apk", 660.0), ("named", "Tests.app", 1320.0), ("Zipped", "Zipped.app", 420.0)]
    );
    assert_eq!(apk.payload, Some(Source::File(repo.root.join("a b.apk"))));
    assert_eq!((apk.options().expected_exit_code, &*apk.options().env["expected_exit_code"]), (0, "42"));
    assert!(bundle.options().expects_results && !zipped.options().expects_results);
    assert!(zipped.options().env["XHARNESS_COMMANDS"].ends_with("\necho $app; true"));
}

#[test]
fn projects_are_built_for_their_apps() {
    let returns = r#"<Project><Target Name="Build" Returns="@(Apk)"><ItemGroup>
        <Apk Include="$(MSBuildThisFileDirectory)a b.apk" AndroidPackageName="$(Package)" /></ItemGroup></Target></Project>"#;
    let repo =
        repo("<XHarnessAndroidProject Include='apk.proj' AdditionalProperties='Package=net.b;Other=1' />");
    let [item] = repo.file("apk.proj", returns).job().items.try_into().unwrap();
    assert_eq!(item.options().env["package_name"], "net.b");
}

#[test]
fn what_is_missing_is_named_with_its_line() {
    for (item, cause) in [
        ("<XHarnessApkToTest Include='a b.apk' />", "package name"),
        ("<XHarnessApkToTest Include='none.apk' AndroidPackageName='a' />", "does not exist"),
        ("<XHarnessApkToTest Include='tests.proj' AndroidPackageName='a' />", "neither an .apk"),
        ("<XHarnessAppBundleToTest Include='Tests.app' />", "TestTarget"),
    ] {
        let error = repo(item).error();
        assert!(error.message.contains(cause), "{error}");
        assert_eq!(error.location.map(|place| place.line), Some(3));
    }
}
