//! What hf-hub leaves to its caller: taking turns, and giving up on a server that falls silent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use hf_hub::progress::{ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFClientSync, HFResult};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The seconds of silence after which a download is given up, unless `HF_HUB_DOWNLOAD_TIMEOUT` is set.
const PATIENCE: u64 = 60;

#[derive(Clone)]
pub struct Request {
    client: HFClientSync,
    repository: String,
    file: String,
    revision: Option<String>,
}

/// Sends `None` for each sign of life, on the channel that the result will take.
struct Pulse(Sender<Option<HFResult<PathBuf>>>);

impl ProgressHandler for Pulse {
    fn on_progress(&self, _: &ProgressEvent) {
        let _ = self.0.send(None);
    }
}

impl Request {
    pub fn new(repository: &str, file: &str, revision: Option<&str>) -> Result<Self> {
        let client = HFClient::builder().retry_max_attempts(2).build_sync()?;
        Ok(Self {
            client,
            repository: repository.into(),
            file: file.into(),
            revision: revision.map(String::from),
        })
    }

    pub fn fetch(self, is_whole: fn(&Path) -> bool) -> Result<PathBuf> {
        if let Some(path) = self.cached().filter(|path| is_whole(path)) {
            return Ok(path);
        }
        // hf-hub waits only ten seconds for another process, and ranks and shards all start at once.
        let cache = hf_hub::resolve_cache_dir();
        fs::create_dir_all(&cache)?;
        let turn = cache.join(".padcod.lock");
        // In a shared cache, it may be another user's.
        let turn = File::create(&turn).or_else(|_| File::open(&turn));
        let _ = turn.as_ref().map(File::lock);

        let path = match self.cached() {
            Some(path) if is_whole(&path) => path,
            damaged => self.download(damaged.is_some())?,
        };
        if !is_whole(&path) {
            // The hub's other clients would take it for the file too.
            let _ = fs::canonicalize(&path).and_then(fs::remove_file);
            let _ = fs::remove_file(&path);
            return Err("what came is not the file".into());
        }
        Ok(path)
    }

    fn cached(&self) -> Option<PathBuf> {
        self.send(None, false).ok()
    }

    fn download(self, again: bool) -> Result<PathBuf> {
        let seconds =
            std::env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|text| text.parse().ok());
        let (seconds, (sender, receiver)) = (seconds.unwrap_or(PATIENCE), mpsc::channel());
        std::thread::spawn(move || {
            let _ = sender.send(Some(self.send(Some(Pulse(sender.clone())), again)));
        });
        loop {
            let news = receiver.recv_timeout(Duration::from_secs(seconds));
            if let Some(result) = news.map_err(|_| format!("no answer for {seconds} s"))? {
                return Ok(result?);
            }
        }
    }

    /// Without a `pulse`, this looks only in the cache.
    fn send(&self, pulse: Option<Pulse>, again: bool) -> HFResult<PathBuf> {
        let (owner, name) = hf_hub::split_id(&self.repository);
        let model = self.client.model(owner, name);
        let request =
            model.download_file().filename(&self.file).maybe_revision(self.revision.clone());
        request.local_files_only(pulse.is_none()).force_download(again).maybe_progress(pulse).send()
    }
}
