//! What callers who are limited to some queues can see and change.

use gyre_api::fleet::AgentAction;
use gyre_api::history::HistoryFilter;
use gyre_api::job::{JobFilter, JobWait, Submission};
use gyre_api::token::Role;
use gyre_api::{Client, ErrorKind, FarmApi};
use gyre_core::job::{Content, WorkItem};
use gyre_farm::{Farm, Options};

use crate::rig::{ADMIN, Hand, Rig, grant, refusal, submission};

fn two_queues() -> Rig {
    let rig = Rig::new();
    rig.queue("Mine", true);
    rig.queue("theirs", false);
    rig
}

#[test]
fn lists_are_filled_from_the_callers_queues_alone() {
    let rig = two_queues();
    let mine = rig.send("MINE", None);
    rig.run_next("Mine", None);
    for _ in 0..3 {
        rig.send("theirs", None);
        rig.run_next("theirs", None);
    }
    let token = rig.token(Role::Read, &["mine"]);
    let reader = rig.client(Some(&token));
    for client in [&reader, &rig.client(None)] {
        let jobs = client.jobs(&JobFilter { limit: Some(2), ..JobFilter::default() }).unwrap();
        assert_eq!(jobs.iter().map(|job| job.id).collect::<Vec<_>>(), [mine]);
        assert_eq!(client.queues().unwrap().iter().map(|it| &it.settings.name).collect::<Vec<_>>(), ["Mine"]);
    }
    assert_eq!(reader.agents().unwrap().iter().map(|it| &it.queue).collect::<Vec<_>>(), ["Mine"]);

    let named =
        |name: &str| HistoryFilter { name: Some(name.to_owned()), limit: Some(2), ..Default::default() };
    assert_eq!(rig.admin().history(&named("a/b c")).unwrap().items.len(), 2);
    let runs = reader.history(&named("a/b c")).unwrap().items;
    assert_eq!(runs.iter().map(|run| run.occasion.job).collect::<Vec<_>>(), [mine]);
    assert_eq!(reader.metrics(&named("size")).unwrap().iter().map(|it| it.job).collect::<Vec<_>>(), [mine]);

    let figures = rig.get("/metrics", &token).into_body();
    assert!(
        figures.contains("gyre_queue_slots{queue=\"mine\"} 1") && !figures.contains("theirs"),
        "{figures}"
    );
    assert!(rig.get("/metrics", ADMIN).body().contains("gyre_agents{queue=\"theirs\",state=\"ready\"} 3"));
}

#[test]
fn a_local_job_is_on_no_queue_whatever_it_names() {
    let rig = two_queues();
    let options = Options { local: true, ..Options::new(rig.home().join("farm.db")) };
    let local = Farm::open(options, rig.store.clone()).unwrap();
    let part = submission("mine");
    local.submit(&part).unwrap();
    assert!(rig.admin().job(part.id, JobWait::default()).is_ok());
    for (client, kind) in [
        (rig.client(None), ErrorKind::Unauthenticated),
        (rig.client_as(Role::Submit, &["mine"]), ErrorKind::Forbidden),
    ] {
        assert_eq!(client.jobs(&JobFilter::default()).unwrap(), []);
        assert_eq!(refusal(client.job(part.id, JobWait::default())), kind);
        assert_eq!(refusal(client.submit(&part)), kind);
    }
}

#[test]
fn anonymous_callers_change_only_their_own_jobs() {
    let rig = two_queues();
    let (sender, stranger) = (rig.client(None), rig.client(None));
    let first = Submission { total: 2, ..submission("mine") };
    let second = Submission { offset: 1, items: vec![WorkItem::new("b", "true")], ..first.clone() };
    sender.submit(&first).unwrap();
    assert_eq!(refusal(stranger.submit(&second)), ErrorKind::Unauthenticated);
    assert_eq!(refusal(stranger.cancel(first.id)), ErrorKind::Unauthenticated);
    sender.submit(&second).unwrap();
    assert_eq!(sender.cancel(first.id).unwrap().counts.cancelled, 2);

    let mut urgent = submission("mine");
    urgent.setup.policy.priority = 1;
    assert_eq!(refusal(sender.submit(&urgent)), ErrorKind::Unauthenticated);
}

#[test]
fn a_limited_admin_stays_within_its_queues() {
    let rig = two_queues();
    let admin =
        rig.client(Some(&rig.admin().create_token(&grant("own", Role::Admin, &["mine"])).unwrap().token));
    for wider in [&[][..], &["mine", "theirs"]] {
        assert_eq!(refusal(admin.create_token(&grant("new", Role::Read, wider))), ErrorKind::Forbidden);
    }
    admin.create_token(&grant("new", Role::Agent, &["MINE"])).unwrap();
    assert_eq!(admin.tokens().unwrap().iter().map(|it| &it.grant.name).collect::<Vec<_>>(), ["new", "own"]);
    assert_eq!(refusal(admin.revoke_token("admin")), ErrorKind::Forbidden);

    let mut theirs = Hand::new("theirs");
    rig.admin().exchange(&theirs.call(0, 0.0)).unwrap();
    assert_eq!(refusal(admin.manage_agent(theirs.name(), AgentAction::Drain)), ErrorKind::NotFound);
    rig.admin().manage_agent(theirs.name(), AgentAction::Drain).unwrap();
}

#[test]
fn only_those_who_may_submit_see_the_secrets_in_urls() {
    let rig = two_queues();
    let (secret, plain) = ("https://me:pw@files.test/a.zip?sig=secret", "https://files.test/a.zip");
    let job = rig.send("mine", Some(Content::Url(secret.to_owned())));
    let seen = |client: Client| client.recipe(job, 0).unwrap().item.payload.unwrap();
    assert_eq!(seen(rig.client_as(Role::Submit, &[])), Content::Url(secret.to_owned()));
    assert_eq!(seen(rig.client_as(Role::Read, &[])), Content::Url(plain.to_owned()));
    assert_eq!(seen(rig.client(None)), Content::Url(plain.to_owned()));
}

#[test]
fn another_token_cannot_speak_for_an_agent() {
    let rig = two_queues();
    let mut hand = Hand::new("mine");
    rig.client_as(Role::Agent, &[]).exchange(&hand.call(0, 0.0)).unwrap();
    assert_eq!(refusal(rig.client_as(Role::Agent, &[]).exchange(&hand.call(0, 0.0))), ErrorKind::Conflict);
}

#[test]
fn a_revoked_token_gets_nothing_more_even_from_a_held_call() {
    let rig = two_queues();
    let agent = rig.client(Some(&rig.admin().create_token(&grant("a b/c", Role::Agent, &[])).unwrap().token));
    let mut hand = Hand::new("mine");
    let call = hand.call(1, 20.0);
    std::thread::scope(|scope| {
        let held = scope.spawn(|| agent.exchange(&call));
        rig.await_held_calls(1);
        rig.admin().revoke_token("a b/c").unwrap();
        let job = rig.send("mine", None);
        assert_eq!(refusal(held.join().unwrap()), ErrorKind::Unauthenticated);
        assert_eq!(rig.admin().job(job, JobWait::default()).unwrap().counts.waiting, 1);
    });
    assert_eq!(refusal(agent.exchange(&hand.call(1, 0.0))), ErrorKind::Unauthenticated);
}

#[test]
fn a_build_is_listed_whole_or_not_at_all() {
    let rig = two_queues();
    let filter = JobFilter { build_id: Some("7".into()), ..JobFilter::default() };
    let reader = rig.client_as(Role::Read, &["mine"]);
    let send = |queue| {
        let mut part = submission(queue);
        part.labels.properties.insert(gyre_core::job::BUILD_ID_PROPERTY.into(), "7".into());
        rig.admin().submit(&part).unwrap();
    };
    send("mine");
    assert_eq!(reader.jobs(&filter).unwrap().len(), 1);
    send("theirs");
    assert_eq!(refusal(reader.jobs(&filter)), ErrorKind::Forbidden);
}

#[test]
fn readers_get_no_payload_that_holds_a_pipelines_token() {
    let rig = two_queues();
    let (mut part, tree) = (submission("mine"), rig.uploaded_tree("execute.sh", b"token"));
    part.items[0].payload = Some(Content::Tree(tree));
    part.labels.properties.insert("AzurePipelinesTestRunId".into(), "1".into());
    let scope = gyre_api::ContentScope::Tree { job: rig.admin().submit(&part).unwrap().id, tree };
    let can_pull = |client: Client| rig.empty_store().pull(&*client.content(scope).unwrap(), tree).is_ok();
    assert!(!can_pull(rig.client(None)) && !can_pull(rig.client_as(Role::Read, &[])));
    assert!(can_pull(rig.client_as(Role::Submit, &[])));
}
