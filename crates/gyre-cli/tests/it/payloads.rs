//! What items find in their folders.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::{Sandbox, assert_contains, item};

#[test]
fn nothing_that_an_item_does_reaches_another_or_the_source() {
    let sandbox = Sandbox::with_spec(
        r#"[[item]]
        name = 'a'
        payload = 'files'
        matrix.n = [1, 2, 3]
        command = '''set -e
        test "$(ls)" = dir; test "$(cat dir/data)" = original; test -z "$(ls -A "$HELIX_WORKITEM_UPLOAD_ROOT")"
        printf ORIGINAL >dir/data; ln dir/data link; mv dir moved; chmod 000 moved; touch "$HELIX_WORKITEM_UPLOAD_ROOT/up"'''"#,
    );
    sandbox.write("files/dir/data", "original");
    for _ in 0..2 {
        sandbox.gyre(&["run", "--slots", "1"]).expect(0);
    }
    assert_eq!(sandbox.read("files/dir/data"), "original");
}

#[test]
fn items_share_one_folder_that_the_next_job_does_not_see() {
    for shared in ["shared = 'files'", ""] {
        let sandbox = Sandbox::with_spec(&format!(
            "{shared}\nqueues = ['one', 'two']\n[[item]]\nname = 'a'\nmatrix.n = [1, 2]
             command = 'cd $HELIX_CORRELATION_PAYLOAD; echo x >>seen; wc -l <seen >>$SANDBOX/$HELIX_CORRELATION_ID'"
        ));
        sandbox.write("files/seen", "");
        for _ in 0..2 {
            let report = sandbox.gyre(&["run", "--json", "--slots", "1"]).expect(0).json();
            for job in report["jobs"].as_array().unwrap() {
                assert_eq!(sandbox.read(job["id"].as_str().unwrap()).replace(' ', ""), "1\n2\n");
            }
        }
    }
}

#[test]
fn files_with_no_mode_can_be_named_as_executable() {
    let command = "bin/tool && $HELIX_CORRELATION_PAYLOAD/bin/tool && test ! -x data";
    let sandbox = Sandbox::with_spec(&format!(
        "shared = 'files'\nexecutables = 'bin/*'\n[[item]]\nname = 'a'\npayload = 'files'\ncommand = '{command}'"
    ));
    sandbox.write("files/bin/tool", "#!/bin/sh");
    sandbox.write("files/data", "");
    sandbox.run(0);
}

#[test]
fn a_path_of_two_thousand_bytes_survives() {
    let sandbox = Sandbox::with_spec(
        "[[item]]\nname = 'a'\npayload = 'files/'\ncommand = 'find . -type f -exec cat {} +'",
    );
    sandbox.write(&format!("files/{}data", format!("{}/", "d".repeat(199)).repeat(10)), "deep");
    sandbox.run(0);
    assert_eq!(sandbox.log("a"), "deep");
}

#[test]
fn an_edit_of_the_same_size_is_seen_at_once() {
    let sandbox = Sandbox::with_spec(
        "shared = 'files'\n[[item]]\nname = 'a'\npayload = 'files'\ncommand = 'cat data $HELIX_CORRELATION_PAYLOAD/data'",
    );
    for text in ["1", "2", "3"] {
        sandbox.write("files/data", text);
        sandbox.run(0);
        assert_eq!(sandbox.log("a"), text.repeat(2));
    }
}

#[test]
fn a_url_is_downloaded_and_its_token_is_never_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("data", "downloaded");
    let archive = std::process::Command::new("tar")
        .args(["-czf", "-", "data"])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap()
        .stdout;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(20).flatten() {
            let request: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let (status, body) =
                if request[0].contains("/good?sig=hush") { (200, &archive[..]) } else { (404, &[][..]) };
            let head =
                format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    let entry = |name| {
        format!(
            "[[item]]\nname = '{name}'\ncommand = 'cat data'\npayload = 'http://{address}/{name}?sig=hush'\n"
        )
    };
    sandbox.write("gyre.toml", entry("good") + &entry("absent"));
    let job = sandbox.run(1);
    assert_eq!((&*sandbox.log("good"), item(&job, "absent")["attempts"].as_u64()), ("downloaded", Some(1)));
    assert_contains(item(&job, "absent")["reason"].as_str().unwrap(), "404");
    for args in [&["plan"][..], &["plan", "--json"], &["show", "last", "--json"], &["show", "last", "absent"]]
    {
        assert!(!format!("{:?}", sandbox.gyre(args)).contains("hush"), "{args:?}");
    }
}

#[test]
fn the_cache_keeps_to_its_limit_and_keeps_results() {
    let mut sandbox = Sandbox::with_spec(
        "[[item]]\nname = 'a'\npayload = 'files'\ncommand = 'head -c 9 data | tee $HELIX_WORKITEM_UPLOAD_ROOT/up'",
    );
    sandbox.set("GYRE_CACHE_LIMIT", "5MiB");
    let jobs = ["a", "b", "c", "d", "e", "f"].map(|letter| {
        sandbox.write("files/data", letter.repeat(2 << 20));
        sandbox.run(0)["id"].as_str().unwrap().to_owned()
    });
    let used =
        std::process::Command::new("du").arg("-sk").arg(sandbox.path("home/store")).output().unwrap().stdout;
    let kibibytes: u64 = String::from_utf8(used).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(kibibytes < 6500, "{kibibytes}");
    sandbox.gyre(&["files", &jobs[0], "a", "--out", "out"]).expect(0);
    assert_eq!(sandbox.read("out/up"), "aaaaaaaaa");
    assert_contains(&sandbox.gyre(&["repro", &jobs[0], "a"]).expect(3).stderr, "GYRE_CACHE_LIMIT");
}
