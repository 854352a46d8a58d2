//! Downloads from a hub of our own, which misbehaves.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::common::Lab;
use crate::{TRAIN, expect_failure};

#[derive(Clone, Copy, PartialEq)]
enum Mood {
    HangsUp,
    Silent,
    CutsShort,
    Refuses(&'static str),
    Serves,
}

struct Hub {
    address: String,
    mood: Arc<Mutex<Mood>>,
    /// The name of each file that was sent whole.
    served: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    fn start(lab: &Lab, mood: Mood) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let hub = Self { address, mood: Arc::new(Mutex::new(mood)), served: Arc::default() };
        let (mood, served) = (hub.mood.clone(), hub.served.clone());
        let weights = std::fs::read(lab.path("vit.safetensors")).unwrap();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for stream in listener.incoming().flatten() {
                match *mood.lock().unwrap() {
                    Mood::HangsUp => {}
                    Mood::Silent => unanswered.push(stream),
                    mood => served.lock().unwrap().extend(answer(stream, mood, &weights)),
                }
            }
        });
        hub
    }

    fn train(&self, lab: &Lab, run: &str) -> Command {
        let mut command = lab.command(&format!(
            "{} --steps 1 --out {run}",
            TRAIN.replace("vit.safetensors", "timm/own")
        ));
        command
            .env("HF_ENDPOINT", &self.address)
            .env("HF_HUB_CACHE", lab.path("cache"))
            .env("NO_PROXY", "127.0.0.1");
        command
    }
}

fn answer(mut stream: TcpStream, mood: Mood, weights: &[u8]) -> Option<String> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (method, rest) = request.first()?.split_once(' ')?;
    let file = rest.split(' ').next()?.rsplit('/').next()?;
    let (status, body) = match (mood, file) {
        (Mood::Refuses(refused), _) if method == "GET" && file == refused => {
            (403, &br#"{"error": "no"}"#[..])
        }
        (_, "config.json") => (200, &br#"{"architecture": "vit_own"}"#[..]),
        _ => (200, weights),
    };
    let (length, commit) = (body.len(), "a".repeat(40));
    let head = format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\netag: \"{file}\"\r\nx-repo-commit: {commit}\r\n\r\n"
    );
    let sent = match (method, mood) {
        ("HEAD", _) => 0,
        (_, Mood::CutsShort) => length / 2,
        _ => length,
    };
    stream.write_all(&[head.as_bytes(), &body[..sent]].concat()).ok()?;
    (sent == length && status == 200).then(|| file.into())
}

#[test]
fn a_failed_download_says_what_to_do_and_does_not_spoil_the_next() {
    let moods = [
        Mood::HangsUp,
        Mood::Silent,
        Mood::CutsShort,
        Mood::Refuses("model.safetensors"),
        Mood::Refuses("config.json"),
    ];
    for mood in moods {
        let lab = Lab::new();
        let (hub, seconds) =
            (Hub::start(&lab, mood), if mood == Mood::Silent { "1" } else { "60" });
        let failed = hub.train(&lab, "run").env("HF_HUB_DOWNLOAD_TIMEOUT", seconds).output();
        expect_failure(&failed.unwrap(), 1, "give its path as the backbone");
        assert!(!lab.path("run").exists());

        *hub.mood.lock().unwrap() = Mood::Serves;
        assert_eq!(crate::json_of(hub.train(&lab, "run"))["steps"], 1);
    }
}

#[test]
fn processes_that_start_together_download_once() {
    let lab = Lab::new();
    let hub = Hub::start(&lab, Mood::Serves);
    for child in ["a", "b", "c"].map(|run| hub.train(&lab, run).spawn().unwrap()) {
        assert!(child.wait_with_output().unwrap().status.success());
    }
    assert_eq!(*hub.served.lock().unwrap(), ["model.safetensors", "config.json"]);
}
