//! Encodings, forbidden characters, limits, and files that are no results at all.

use std::io::{self, Read};

use gyre_results::{DefectKind, MAX_TEXT_BYTES, read, read_file};

fn file(encoding: &str) -> String {
    format!(
        "<?xml version='1.0' encoding='{encoding}'?>\n<testsuite><testcase name='café'><failure>a\nb</failure></testcase></testsuite>"
    )
}

#[test]
fn every_encoding_gives_the_same_report() {
    let clean = read(file("utf-8").as_bytes());
    assert_eq!(clean.cases[0].name, "café");
    let marked = format!("\u{feff}{}", file("utf-8"));
    let variants: [Vec<u8>; 8] = [
        file("utf-8").replace("a\nb", "a&#xD;\r\nb").into(),
        marked.clone().into(),
        file("utf-16").into(),
        file("utf-8").replace('\n', "\r\n").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        file("utf-16").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        file("ISO-8859-1").chars().map(|c| c as u8).collect(),
    ];
    for (index, bytes) in variants.iter().enumerate() {
        assert_eq!(read(&bytes[..]), clean, "variant {index}");
    }
}

#[test]
fn forbidden_characters_become_visible() {
    let report = read(&b"<!DOCTYPE t [<!ENTITY e 'x'>]><testsuite><testcase name='\0&#x1F;&#27;\xff & &e; <&lt;'/></testsuite>"[..]);
    assert_eq!((&*report.cases[0].name, report.defect), ("␀␟␛\u{fffd} & &e; <<", None));
}

#[test]
fn appended_documents_all_count() {
    assert_eq!(read(file("utf-8").repeat(2).as_bytes()).cases.len(), 2);
}

#[test]
fn defects_have_a_kind_and_a_place() {
    for (text, kind, shown) in [
        ("\u{feff} \n", DefectKind::Empty, "empty"),
        ("{\"tests\": 1}", DefectKind::Malformed, "not XML"),
        (
            "<testsuite>\n <testcase na",
            DefectKind::CutShort,
            "cut short inside <testsuite> (line 2, column 14)",
        ),
        ("<testsuite>\n<a></testsuite>", DefectKind::Malformed, "<a> is not closed (line 2, column 4)"),
        ("<testsuite a=b/>", DefectKind::Malformed, "a tag is broken"),
        ("<testsuite/><testcase><failure/></testcase>", DefectKind::Malformed, "<testcase> stands outside"),
        (&"<testsuite>".repeat(300), DefectKind::Malformed, "more than 256 deep"),
        ("<project/>", DefectKind::NotResults, "the root is <project>"),
        ("<TestRun><FailedTests/></TestRun>", DefectKind::NotResults, "the root is <TestRun>"),
        ("<project>", DefectKind::CutShort, "inside <project>"),
    ] {
        let defect = read(text.as_bytes()).defect.unwrap();
        assert!(defect.kind == kind && defect.to_string().contains(shown), "{text}: {defect:?}");
    }
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("missing.xml")] {
        assert_eq!(read_file(path).defect.unwrap().kind, DefectKind::Unreadable);
    }
}

#[test]
fn records_before_a_read_error_are_kept() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("disk on fire"))
        }
    }
    let report = read(b"<testsuite><testcase name='a'/>".chain(Broken));
    assert_eq!(
        (report.cases.len(), &*report.defect.unwrap().to_string()),
        (1, "cannot be read: disk on fire")
    );
}

#[test]
fn long_text_is_cut_and_the_rest_is_read() {
    let long = "x".repeat(5 * MAX_TEXT_BYTES);
    let text = format!(
        "<testsuite><testcase><failure message='{long}'><![CDATA[{long}]]></failure></testcase><testcase/></testsuite>"
    );
    let report = read(text.as_bytes());
    let detail = report.cases[0].detail.as_ref().unwrap();
    let expected = format!("{} [cut at 64 KiB]", &long[..MAX_TEXT_BYTES]);
    assert!(detail.message == expected && detail.stack == expected);
    assert_eq!((report.cases.len(), report.defect), (2, None));
}

#[test]
fn where_a_read_ends_changes_nothing() {
    let body = "<testsuite><!-- c --><testcase name='é'><failure>&lt;é<![CDATA[é]]é]]></failure ></testcase><testcase/></testsuite>";
    let clean = read(body.as_bytes());
    assert_eq!(clean.cases[0].detail.as_ref().unwrap().message, "<éé]]é");
    for before_edge in 0..=body.len() {
        let padded = " ".repeat((64 << 10) - before_edge) + body;
        assert_eq!(read(padded.as_bytes()), clean, "{before_edge}");
    }
}
