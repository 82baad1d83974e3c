use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::thread;

use crate::rig::Rig;

struct Served {
    child: Child,
    addresses: Vec<String>,
}

impl Served {
    fn start(rig: &Rig, options: &str) -> Self {
        let mut command = rig.command(&format!("xharness wasm webserver --app site --timeout 120 {options}"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let addresses = lines.filter_map(|line| line.split_once("://127.0.0.1:")?.1.parse::<u16>().ok());
        let count = 1 + usize::from(options.contains("use-https"));
        Self { child, addresses: addresses.take(count).map(|port| format!("127.0.0.1:{port}")).collect() }
    }

    fn ask(&self, request: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.addresses[0]).unwrap();
        let headers =
            format!("Host: x\r\nOrigin: http://y\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        std::io::read_to_string(stream).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn site() -> Rig {
    let rig = Rig::new();
    for name in ["site/index.html", "site/a b.wasm", "site/a.mjs", "site/a.dll", "outside.txt"] {
        rig.write(name, name);
    }
    rig
}

#[test]
fn files_have_their_types_and_stay_within_the_folder() {
    let rig = site();
    let served = Served::start(&rig, "-o out");
    for (path, kind) in [
        ("a%20b.wasm", "application/wasm"),
        ("a.mjs", "text/javascript"),
        ("a.dll", "application/octet-stream"),
    ] {
        assert!(served.ask(&format!("GET /{path}"), "").contains(&format!("content-type: {kind}")), "{path}");
    }
    for path in ["", "../outside.txt", "%2e%2e/outside.txt"] {
        assert!(served.ask(&format!("GET /{path}"), "").starts_with("HTTP/1.1 404"), "{path}");
    }
    assert!(served.ask("POST /test-results", "<a/>").starts_with("HTTP/1.1 200"));
    assert_eq!(rig.read("out/testResults.xml"), "<a/>");
}

#[test]
fn options_add_headers_default_files_and_https() {
    let rig = site();
    let options = ["cop", "cors", "default-files", "https"].map(|name| format!("--web-server-use-{name}"));
    let served = Served::start(&rig, &options.join(" "));
    let answer = served.ask("GET /", "");
    for part in ["site/index.html", "embedder-policy: require-corp", "access-control-allow-origin: *"] {
        assert!(answer.contains(part), "{answer}");
    }
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ureq::tls::TlsConfig::builder()
        .disable_verification(true)
        .unversioned_rustls_crypto_provider(provider.into());
    let agent = ureq::Agent::config_builder().proxy(None).tls_config(tls.build()).build().new_agent();
    let response = agent.get(format!("https://{}/a.mjs", served.addresses[1])).call().unwrap();
    assert_eq!(response.into_body().read_to_string().unwrap(), "site/a.mjs");
}

#[test]
fn middleware_gets_other_requests_and_upgraded_connections() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/echo", listener.local_addr().unwrap());
    let upstream = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let head = read_head(&mut stream);
        stream.write_all(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n").unwrap();
        std::io::copy(&mut (&stream).take(4), &mut &stream).unwrap();
        head
    });
    let rig = site();
    let served = Served::start(&rig, &format!("--web-server-middleware {url}"));
    assert!(served.ask("GET /other", "").starts_with("HTTP/1.1 404"));
    let mut stream = TcpStream::connect(&served.addresses[0]).unwrap();
    stream
        .write_all(b"GET /echo?a=1 HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n")
        .unwrap();
    assert!(read_head(&mut stream).starts_with("HTTP/1.1 101"));
    stream.write_all(b"ping").unwrap();
    assert_eq!(std::io::read_to_string(stream.take(4)).unwrap(), "ping");
    assert!(upstream.join().unwrap().starts_with("GET /echo?a=1 "));
}

fn read_head(stream: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        assert_eq!(stream.take(1).read_to_end(&mut head).unwrap(), 1);
    }
    String::from_utf8(head).unwrap()
}

#[test]
fn dotnet_middleware_is_refused() {
    site().xharness("wasm webserver -a site --web-server-middleware a.dll,Echo").exits(3).says("$PORT");
}

#[test]
#[ignore = "needs node"]
fn a_middleware_program_answers_an_app_in_an_engine() {
    let rig = Rig::new();
    let server = "require('http').createServer((q, s) => q.pipe(s)).listen(process.env.PORT, '127.0.0.1')";
    rig.program("echo-server", &format!("#!/usr/bin/env node\n{server}"));
    let app =
        "fetch(`http://${process.argv[2].split('ECHO=')[1]}/x`, { method: 'POST', body: 'there and back' })";
    rig.write("runtime.js", format!("{app}.then(r => r.text()).then(console.log)"));
    rig.xharness(
        "wasm test -e NodeJS -o out --web-server-middleware echo-server --set-web-server-http-env ECHO",
    )
    .exits(0)
    .says("info: there and back");
}
