//! Every route of the OpenAPI document against every kind of caller.

use std::collections::BTreeSet;

use gyre_api::client::wire::{JSON_TYPE, PACK_TYPE};
use gyre_api::token::Role;
use gyre_core::job::Content;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::rig::{ADMIN, Hand, Rig, grant, submission};

/// Who may: **a**dmin, **s**ubmit, **r**ead, a**g**ent, a**n**onymous on an open queue. A `*` marks the calls that
/// name no job or queue, and so are not refused to a caller who is limited to another queue.
const MATRIX: &str = "
    GET /healthz                                    asrgn*
    GET /metrics                                    asr*
    GET /api/v1/openapi.json                        asr*
    POST /api/v1/gc                                 a
    POST /api/v1/jobs                               asn
    GET /api/v1/jobs                                asrn*
    GET /api/v1/jobs/{job}                          asrn
    POST /api/v1/jobs/{job}/cancel                  as
    POST /api/v1/jobs/{job}/retry                   as
    GET /api/v1/jobs/{job}/waiting                  asrn
    GET /api/v1/jobs/{job}/items                    asrn
    GET /api/v1/jobs/{job}/items/{index}            asrn
    GET /api/v1/jobs/{job}/items/{index}/tests      asrn
    GET /api/v1/jobs/{job}/items/{index}/log        asrn
    GET /api/v1/jobs/{job}/items/{index}/recipe     asrn
    GET /api/v1/jobs/{job}/items/{index}/files      asrn
    GET /api/v1/jobs/{job}/items/{index}/file       asrn
    GET /api/v1/jobs/{job}/items/{index}/console    asrn
    POST /api/v1/jobs/{job}/trees/{tree}/pack       asrgn
    POST /api/v1/content/missing                    asgn*
    GET /api/v1/content/partial/{digest}            asgn*
    POST /api/v1/content/packs                      asgn*
    GET /api/v1/history                             asr*
    GET /api/v1/history/flaky                       asr*
    GET /api/v1/history/metrics                     asr*
    POST /api/v1/exchange                           ag
    GET /api/v1/queues                              asrn*
    POST /api/v1/queues                             a
    DELETE /api/v1/queues/{name}                    a
    GET /api/v1/agents                              asr*
    POST /api/v1/agents/{name}                      a*
    GET /api/v1/tokens                              a*
    POST /api/v1/tokens                             a
    DELETE /api/v1/tokens/{name}                    a*";

fn rows() -> impl Iterator<Item = [&'static str; 3]> {
    MATRIX.trim().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().try_into().unwrap())
}

fn document(rig: &Rig) -> Value {
    serde_json::from_str(rig.get("/api/v1/openapi.json", ADMIN).body()).unwrap()
}

#[test]
fn the_matrix_has_every_route() {
    let document = document(&Rig::new());
    let mut routes = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        routes.extend(
            methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    assert_eq!(routes, rows().map(|[method, path, _]| format!("{method} {path}")).collect());
}

#[test]
fn every_reference_in_the_document_leads_somewhere() {
    let document = document(&Rig::new());
    let text = document.to_string();
    let targets: Vec<_> =
        text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(targets.len() > 50);
    let dangling: BTreeSet<_> =
        targets.into_iter().filter(|target| document.pointer(target).is_none()).collect();
    assert_eq!(dangling, BTreeSet::new());
}

/// Makes every call, all about the queue `q`. Gives each one's row and status.
fn statuses(rig: &Rig, token: Option<&str>, q_is_open: bool) -> Vec<([&'static str; 3], u16)> {
    let tree = rig.uploaded_tree("file", b"content");
    let call = |row @ [method, route, _]: [&'static str; 3]| {
        let job =
            if route.contains("{job}") { rig.send("q", Some(Content::Tree(tree))) } else { Uuid::nil() };
        let path =
            (route.replace("{job}", &job.to_string()).replace("{index}", "0").replace("{name}", "absent"))
                .replace("{tree}", &tree.to_string())
                .replace("{digest}", &tree.to_string());
        let body = match route.rsplit('/').next().unwrap() {
            "jobs" => json!(submission("q")),
            "exchange" => json!(Hand::new("q").call(0, 0.0)),
            "queues" => json!({"name": "q", "open": q_is_open}),
            "tokens" => json!(grant(&Uuid::new_v4().to_string(), Role::Read, &["q"])),
            "missing" => json!([tree]),
            _ => json!({"id": Uuid::new_v4(), "digests": [tree], "action": "drain"}),
        };
        let (content_type, mut body) =
            (if route.ends_with("packs") { PACK_TYPE } else { JSON_TYPE }, body.to_string().into_bytes());
        if content_type == PACK_TYPE {
            body.clear();
            rig.store.write_pack(&[tree], &mut body).unwrap();
        }
        let bearer = token.map(|token| format!("Bearer {token}"));
        let mut headers = vec![("content-type", content_type)];
        headers.extend(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        let response = rig.http(method, &format!("{path}?name=x&path=x"), &headers, &body);
        let status = response.status().as_u16();
        assert!(matches!(status, 200 | 204 | 401 | 403 | 404 | 409), "{method} {route}: {response:?}");
        (row, status)
    };
    rows().map(call).collect()
}

fn check(rig: &Rig, token: Option<&str>, q_is_open: bool, refusal: u16, may: impl Fn(&str) -> bool) {
    for ([method, route, who], status) in statuses(rig, token, q_is_open) {
        let expected = (route != "/healthz" && !may(who)).then_some(refusal);
        assert_eq!(Some(status).filter(|it| matches!(it, 401 | 403)), expected, "{method} {route}");
    }
}

#[test]
fn each_role_has_its_calls_on_its_queues() {
    let rig = Rig::new();
    rig.queue("q", false);
    for (role, letter) in [(Role::Admin, 'a'), (Role::Submit, 's'), (Role::Read, 'r'), (Role::Agent, 'g')] {
        check(&rig, Some(&rig.token(role, &[])), false, 403, |who| who.contains(letter));
        check(&rig, Some(&rig.token(role, &["other"])), false, 403, |who| {
            who.contains(letter) && who.contains('*')
        });
    }
}

#[test]
fn without_a_good_token_only_open_queues_answer() {
    let rig = Rig::new();
    rig.queue("q", false);
    check(&rig, None, false, 401, |_| false);
    rig.queue("other", true);
    check(&rig, None, false, 401, |who| who.contains('n') && who.contains('*'));
    rig.queue("q", true);
    check(&rig, None, true, 401, |who| who.contains('n'));
    check(&rig, Some("gyre_wrong"), true, 401, |_| false);
}
